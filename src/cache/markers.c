#include "cache/markers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { SETS = 8192, WAYS = 4, PUBLIC_SLOTS = 1 << 16 };

typedef struct {
    uint64_t name;
    Marker marker;
} Slot;

struct Markers {
    pthread_mutex_t lock;
    Slot sets[SETS][WAYS];
    _Atomic uint32_t public_keys[PUBLIC_SLOTS];
};

Markers *markers_new(void) {
    Markers *markers = calloc(1, sizeof *markers);
    if (markers)
        pthread_mutex_init(&markers->lock, NULL);
    return markers;
}

void markers_free(Markers *markers) {
    free(markers);
}

/* The name's slot, or the one that it would take. */
static Slot *find_slot(Markers *markers, Key key, uint64_t name) {
    Slot *set = markers->sets[key.low % SETS];
    Slot *oldest = set;
    for (Slot *slot = set; slot < set + WAYS; slot++) {
        if (slot->name == name)
            return slot;
        if (slot->marker.until < oldest->marker.until)
            oldest = slot;
    }
    return oldest;
}

void markers_set(Markers *markers, Key key, bool is_personal, Marker marker) {
    uint64_t name = key.high ^ is_personal;
    pthread_mutex_lock(&markers->lock);
    Slot *slot = find_slot(markers, key, name);
    if (marker.kind || slot->name == name)
        *slot = (Slot){name, marker};
    pthread_mutex_unlock(&markers->lock);
}

Marker markers_get(Markers *markers, Key key, bool is_personal, Time now) {
    uint64_t name = key.high ^ is_personal;
    pthread_mutex_lock(&markers->lock);
    const Slot *slot = find_slot(markers, key, name);
    Marker marker = slot->name == name ? slot->marker : (Marker){0};
    pthread_mutex_unlock(&markers->lock);
    if (marker.kind && now >= marker.until)
        marker.kind = MARKER_NOTHING_CACHED;
    return marker;
}

static uint32_t print_of(Key key) {
    return (uint32_t)key.high | 1;
}

bool markers_is_public(const Markers *markers, Key key) {
    return markers->public_keys[key.low % PUBLIC_SLOTS] == print_of(key);
}

void markers_set_public(Markers *markers, Key key, bool is_public) {
    if (is_public != markers_is_public(markers, key))
        markers->public_keys[key.low % PUBLIC_SLOTS] = is_public ? print_of(key) : 0;
}
