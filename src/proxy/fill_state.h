/* What the files of a fill share. In order: fill.c starts and ends it, fill_fleet.c asks Redis,
 * fill_head.c judges the origin's answer, and fill_body.c gathers and stores the rest. */
#pragma once

#include "fleet/lease.h"
#include "origin/fetch.h"
#include "proxy/fill.h"

typedef enum {
    FILL_CLAIMING,
    FILL_AWAITING_UPLOAD,
    FILL_FETCHING,
    FILL_SETTLING, /* the body is whole, and Redis has yet to confirm the lease */
    FILL_DONE,
} FillStep;

typedef struct {
    Flight flight;

    /* These never change, so any thread may read them. */
    Worker *worker;
    CacheRequest *request;
    Entry *base; /* our old copy */
    Buffer url;
    /* These too, under the lock of Flights. */
    _Atomic uint64_t
        checked; /* the URL is known to be unpurged up to this tick; NOT_BEGUN before */
    Lease *lease;

    List link;
    FillStep step;
    Task task;
    Timer timer;
    Key key;
    Marker marker; /* the key's, when the fill started */
    Reason bypass;
    bool is_shared, is_personal, is_background, only_looks, is_write;
    bool revalidates, has_lease, is_stored, is_purging;
    Time started_at;
    Position position;
    size_t window;
    size_t validators_at; /* where they start in `block`, which they end */
    Buffer target, block, withheld, trailers, purges;
    Upload upload;
    PurgeOrder purge;
    Fetch fetch;
} Fill;

#define NOT_BEGUN UINT64_MAX

/* A body this small is taken without asking the store for room. */
enum { UNCHECKED_SIZE = 16 * 1024 };

static inline Cache *fill_cache(const Fill *fill) {
    return fill->worker->proxy->cache;
}

/* fill.c */
void fill_fetch(Fill *fill);
/* Nobody may join from here on. */
void fill_unlist(Fill *fill);
/* Unlists it, and leaves `note` for the key here and, with the lease, in Redis. */
void fill_close(Fill *fill, Marker marker, bool drops_entry);
/* Drops the claim, and with it any lease. */
void fill_drop_claim(Fill *fill);
/* The fill is freed by its own task, so this is safe within libcurl's callbacks. */
void fill_finish(Fill *fill);
void fill_fail(Fill *fill, Reason failure);
/* Holds the response back until the purges that a write calls for have been applied. */
void fill_purge_after_write(Fill *fill, int status, const Fields *fields);

/* fill_fleet.c. Claiming is false if Redis is of no use now. */
bool fill_claim(Fill *fill, const Entry *overtaken);
void fill_take_answer(Fill *fill);

/* fill_head.c */
void fill_on_head(void *fill, int status, Fields *fields, int64_t length);
/* The note that a failure leaves: one more try, or a rest. */
Marker fill_note_failure(const Fill *fill, int status, Reason reason);
/* Where clients are told to come back, notes a fetch that left nothing for them to find. */
void fill_note_if_fruitless(const Fill *fill);

/* fill_body.c */
void fill_on_body(void *fill, Text data);
void fill_on_end(void *fill, const Ending *ending);
/* Gives up on storing the body, which goes on to the present waiters. */
void fill_become_stream(Fill *fill, Reason reason);
void fill_store(Fill *fill, bool is_confirmed);

/* outgoing.c: fills in `target`, `block` and the fetch's request. */
bool fill_write_request(Fill *fill, Client *client);
