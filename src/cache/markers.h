/* What the last fetch of a key taught us, when it left nothing to store. Markers are short-lived,
 * and live in a table of fixed size where one may push out another. Any thread may use it. */
#pragma once

#include "base/clock.h"
#include "base/digest.h"
#include "http/reason.h"

/* These are in Redis too: add to them, but never renumber. */
typedef enum {
    MARKER_NONE,
    MARKER_RETRY,          /* it failed once; the next fetch is the last try */
    MARKER_HIT_FOR_PASS,   /* answers are not shared, so nobody should queue */
    MARKER_BACK_OFF,       /* it failed for good; nobody should fetch yet */
    MARKER_UNSHARED,       /* the answer is not kept; each instance fetches for its own waiters */
    MARKER_NOTHING_CACHED, /* what any other becomes once it has run out; its reason and status stay
                            */
} MarkerKind;

typedef struct {
    MarkerKind kind;
    Reason reason;
    int status;
    Time until;
} Marker;

static inline bool marker_is_in_force(Marker marker) {
    return marker.kind != MARKER_NONE && marker.kind != MARKER_NOTHING_CACHED;
}

typedef struct Markers Markers;

Markers *markers_new(void);
void markers_free(Markers *markers);
/* Requests with credentials have markers of their own, so that they never stop others from sharing.
 */
void markers_set(Markers *markers, Key key, bool is_personal, Marker marker);

Marker markers_get(Markers *markers, Key key, bool is_personal, Time now);

/* Whether the key's last answer was public. This outlasts the entry, until another key takes its
 * place, and takes no lock. */
void markers_set_public(Markers *markers, Key key, bool is_public);
bool markers_is_public(const Markers *markers, Key key);
