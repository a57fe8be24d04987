/* What a fill is to do. Whoever starts the fill lends these values, and the fill keeps a copy. */
#pragma once

#include "cache/markers.h"
#include "worker/worker.h"

typedef enum {
    FILL_SHARED, /* for everyone who wants the key */
    FILL_OWN,    /* for one request, as it was sent; what comes back may still be stored */
    FILL_CHECK,  /* compare our copy with the fleet's, and fetch nothing */
    FILL_REPEAT, /* fetch a stream again, for a client that fell behind the others */
} FillPurpose;

typedef struct {
    Worker *worker;
    const CacheRequest *request;
    FillPurpose purpose;
    Key key;
    Entry *base;                    /* our old copy, or NULL */
    Entry *occupant;                /* see Lookup; not kept */
    Marker marker;                  /* the key's, when the request looked */
    bool is_personal, has_variants; /* see Lookup */
    bool is_background;
    bool asks_for_gzip;
    bool must_lead;      /* it is of no use to wait for someone else's fetch */
    uint64_t request_id; /* for the origin's log, or 0 */
    uint64_t log_number; /* see ledger_highest_number */
    Time old_fetch_time;
    Time began_at;
} FillOrder;

static inline bool order_is_shared(const FillOrder *order) {
    return order->purpose == FILL_SHARED || order->purpose == FILL_CHECK;
}
