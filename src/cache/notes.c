#include "cache/notes.h"

#include <pthread.h>
#include <stdlib.h>

enum { SETS = 8192, WAYS = 4 };

typedef struct {
    uint64_t name;
    Note note;
} Slot;

struct Notes {
    pthread_mutex_t lock;
    Slot sets[SETS][WAYS];
};

Notes *notes_new(void) {
    Notes *notes = calloc(1, sizeof *notes);
    if (notes)
        pthread_mutex_init(&notes->lock, NULL);
    return notes;
}

void notes_free(Notes *notes) {
    free(notes);
}

/* The name's slot, or the one that it would take. */
static Slot *find_slot(Notes *notes, Key key, uint64_t name) {
    Slot *set = notes->sets[key.low % SETS];
    Slot *oldest = set;
    for (Slot *slot = set; slot < set + WAYS; slot++) {
        if (slot->name == name)
            return slot;
        if (slot->note.until < oldest->note.until)
            oldest = slot;
    }
    return oldest;
}

void notes_set(Notes *notes, Key key, bool is_personal, Note note) {
    uint64_t name = key.high ^ is_personal;
    pthread_mutex_lock(&notes->lock);
    Slot *slot = find_slot(notes, key, name);
    if (note.kind || slot->name == name)
        *slot = (Slot){name, note};
    pthread_mutex_unlock(&notes->lock);
}

Note notes_get(Notes *notes, Key key, bool is_personal, Time now) {
    uint64_t name = key.high ^ is_personal;
    pthread_mutex_lock(&notes->lock);
    const Slot *slot = find_slot(notes, key, name);
    Note note = slot->name == name ? slot->note : (Note){0};
    pthread_mutex_unlock(&notes->lock);
    if (now >= note.until)
        note.kind = NOTE_NONE;
    return note;
}
