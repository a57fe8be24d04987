/* What the last fetch of a key taught us, when it left nothing to store. Notes are short-lived,
 * and live in a table of fixed size where one may push out another. Any thread may use it. */
#pragma once

#include "base/clock.h"
#include "base/digest.h"
#include "http/reason.h"

/* These are in Redis too: add to them, but never renumber. */
typedef enum {
    MARKER_NONE,
    MARKER_RETRY,        /* it failed once; the next fetch is the last try */
    MARKER_HIT_FOR_PASS, /* answers are not shared, so nobody should queue */
    MARKER_BACK_OFF,     /* it failed for good; nobody should fetch yet */
    MARKER_UNSHARED,     /* Redis cannot carry the answer; each instance fetches for itself */
} MarkerKind;

typedef struct {
    MarkerKind kind;
    Reason reason;
    int status;
    Time until;
} Marker;

typedef struct Markers Markers;

Markers *markers_new(void);
void markers_free(Markers *markers);
/* Requests with credentials have markers of their own, so that they never stop others from sharing.
 */
void markers_set(Markers *markers, Key key, bool is_personal, Marker marker);
/* A marker that has run out has no kind, but keeps its reason. */
Marker markers_get(Markers *markers, Key key, bool is_personal, Time now);
