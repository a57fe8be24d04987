/* A response, with its header block ready to send.
 *
 * An entry is reference-counted and shared between threads. Only its atomic members change once it
 * is shared, with one exception: the flight that fills it sets `body` and `fetch_time`, before it
 * is stored. */
#pragma once

#include "base/blob.h"
#include "base/list.h"
#include "base/table.h"
#include "config/config.h"
#include "http/directives.h"

/* These and the purge states are in Redis and in snapshots: add to them, but never renumber. */
enum {
    ENTRY_IS_VARY_INDEX = 1, /* no response, but the way to a key's variants */
    ENTRY_IS_PUBLIC = 2,
    ENTRY_HAS_TAGS = 4,
    ENTRY_HAS_VALIDATOR = 8,
    ENTRY_CONVERTS_TO_GZIP = 16,
    ENTRY_CONVERTS_TO_PLAIN = 32,
    ENTRY_NEEDS_VARY_LINE = 64, /* its own Vary does not name Accept-Encoding */
    ENTRY_CAME_WITH_AGE = 128,
    ENTRY_LIVES_BY_TTL = 256,
    ENTRY_LIVES_BY_NOT_FOUND_TTL = 512,
    ENTRY_IS_REUSABLE = 1024, /* it came with a lifetime, or may be served while it revalidates */
};

/* What purges and the fleet have made of an entry since it was fetched. */
enum {
    PURGE_STATE_SOFT = 1,         /* softly purged: served, and refreshed */
    PURGE_STATE_DOUBTED = 2,      /* a purge may have been missed: served until `trusted_until` */
    PURGE_STATE_UNPROVEN = 4,     /* must be revalidated before any use */
    PURGE_STATE_VOID = 8,         /* purged */
    PURGE_STATE_UNCONFIRMED = 16, /* fetched without Redis, which may hold a newer one */
};

typedef enum {
    ENCODING_ABSENT,
    ENCODING_IN_PROGRESS,
    ENCODING_READY,
    ENCODING_IMPOSSIBLE
} EncodingState;

/* The parts of `text`, in order. The first four are header blocks. */
typedef enum {
    PART_HIDDEN,  /* for the cache alone */
    PART_CONTENT, /* left out of a 304 */
    PART_GENERAL,
    PART_CODING, /* ETag and whatever else is untrue of the encoded body */
    PART_URL,
    PART_VARY,
    PART_COUNT
} Part;

typedef struct {
    TableNode node;
    List queue; /* the store's, under its lock */
    Blob *body;
    _Atomic(Blob *) encoded;
    uint64_t id;              /* the same on every instance */
    _Atomic uint64_t checked; /* `purge_state` reflects every purge up to this tick */
    Time born;                /* when its age was zero */
    _Atomic Time expires;
    int32_t stale_while_revalidate, stale_if_error; /* seconds, or UNSTATED */
    uint32_t stale_for;                             /* seconds past expiry that it may be of use */
    uint32_t fetch_time;                            /* microseconds */
    _Atomic uint32_t requested_at, request_gap, refreshed_at; /* milliseconds, wrapping */
    _Atomic uint32_t trusted_until;                           /* seconds */
    atomic_uint holders;
    uint32_t ends[PART_COUNT];
    uint16_t status, flags;
    _Atomic uint8_t purge_state, encoding_state, uses, request_count;
    atomic_bool has_refresh_timer, is_refreshing;
    uint8_t place; /* the store's, under its lock */
    char text[];
} Entry;

Entry *entry_new(const Text parts[PART_COUNT]);
/* A vary index with `text` as its PART_VARY, which lasts as long as `variant` is of use. */
Entry *entry_new_vary_index(Key key, Text text, const Entry *variant);
/* Both accept NULL. */
Entry *entry_hold(Entry *entry);
void entry_release(Entry *entry);
size_t entry_cost(const Entry *entry);

static inline Text entry_parts(const Entry *entry, Part first, Part last) {
    size_t start = first ? entry->ends[first - 1] : 0;
    return (Text){entry->text + start, entry->ends[last] - start};
}

static inline Text entry_part(const Entry *entry, Part part) {
    return entry_parts(entry, part, part);
}

/* Every field that the origin sent and we kept. */
static inline Text entry_block(const Entry *entry) {
    return entry_parts(entry, PART_HIDDEN, PART_CODING);
}

static inline Time entry_useful_until(const Entry *entry) {
    return entry->expires + entry->stale_for * SECOND;
}

/* An entry's deadlines under the route's present settings, which a reload may have tightened. */
typedef struct {
    Time expires;
    Time while_revalidating;
    Time if_error;
} Life;

Life entry_life(const Entry *entry, const Route *route);
