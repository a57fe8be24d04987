#include "cache/ledger.h"

#include "base/metrics.h"
#include "http/tags.h"
#include "purge/index.h"

#include <pthread.h>
#include <stdlib.h>

#define IGNORED UINT64_MAX

/* How far back ledger_last_number looks. Further than that, the hints would rule out little. */
enum { RECENT_NUMBERS = 4096 };

/* Entries from before `tick` may be served until `until`. */
typedef struct {
    _Atomic uint64_t tick;
    _Atomic Time until;
} Doubt;

/* Which entries from Redis can be judged. */
typedef struct {
    Position position;
    uint64_t floors[PURGE_KINDS];
} Coverage;

struct Ledger {
    _Atomic uint64_t tick, swept_tick, highest_number;
    _Atomic uint64_t
        settled_tick; /* the log may lack our purges after this; IGNORED if it has all */
    Doubt last_doubt, earlier_doubts;
    PurgeIndex *index;
    pthread_mutex_t writing, coverage_lock;
    Coverage coverage;
    uint64_t epoch; /* of the numbers in the index */
};

Ledger *ledger_new(void) {
    Ledger *ledger = calloc(1, sizeof *ledger);
    if (!ledger || !(ledger->index = index_new())) {
        free(ledger);
        return NULL;
    }
    pthread_mutex_init(&ledger->writing, NULL);
    pthread_mutex_init(&ledger->coverage_lock, NULL);
    ledger->settled_tick = IGNORED;
    return ledger;
}

void ledger_free(Ledger *ledger) {
    if (ledger)
        index_free(ledger->index);
    free(ledger);
}

uint64_t ledger_tick(const Ledger *ledger) {
    return ledger->tick;
}

void ledger_swept(Ledger *ledger, uint64_t tick) {
    ledger->swept_tick = tick;
}

/* The tick moves last, so whoever sees it also sees the purge. */
static void record(Ledger *ledger, Text list, uint64_t number, bool affects_ours) {
    pthread_mutex_lock(&ledger->writing);
    if (number == NUMBER_PENDING) {
        ledger->settled_tick = MIN(ledger->settled_tick, ledger->tick);
        number = 0;
    }
    ledger->highest_number = MAX(ledger->highest_number, number);
    for (Purge purge; purge_next(&list, &purge);) {
        index_add(ledger->index, purge, (Mark){affects_ours ? ledger->tick + 1 : 0, number});
        ledger->tick += affects_ours;
        metric_add(METRIC_PURGES, affects_ours);
    }
    pthread_mutex_unlock(&ledger->writing);
}

void ledger_apply(Ledger *ledger, Text list, uint64_t number) {
    record(ledger, list, number, true);
}

void ledger_recall(Ledger *ledger, Text list, uint64_t number) {
    record(ledger, list, number, false);
}

void ledger_settle(Ledger *ledger) {
    ledger->settled_tick = IGNORED;
}

uint64_t ledger_highest_number(const Ledger *ledger) {
    return ledger->settled_tick == IGNORED ? ledger->highest_number : NUMBER_PENDING;
}

/* A new doubt must not extend the deadline of an entry that has yet to notice an earlier one. */
void ledger_doubt(Ledger *ledger, Time until) {
    Doubt *earlier = &ledger->earlier_doubts;
    pthread_mutex_lock(&ledger->writing);
    earlier->until =
        MIN(ledger->last_doubt.until, earlier->tick > ledger->swept_tick ? earlier->until : NEVER);
    earlier->tick = ledger->last_doubt.tick;
    ledger->last_doubt.until = until;
    ledger->last_doubt.tick = ledger->tick + 1;
    ledger->tick++;
    pthread_mutex_unlock(&ledger->writing);
}

static Coverage read_coverage(Ledger *ledger) {
    pthread_mutex_lock(&ledger->coverage_lock);
    Coverage coverage = ledger->coverage;
    pthread_mutex_unlock(&ledger->coverage_lock);
    return coverage;
}

Position ledger_position(Ledger *ledger) {
    return read_coverage(ledger).position;
}

void ledger_advance(Ledger *ledger, Position position) {
    pthread_mutex_lock(&ledger->coverage_lock);
    ledger->coverage.position = position;
    pthread_mutex_unlock(&ledger->coverage_lock);
}

void ledger_restart(Ledger *ledger, uint64_t epoch, uint64_t floor) {
    pthread_mutex_lock(&ledger->writing);
    pthread_mutex_lock(&ledger->coverage_lock);
    ledger->coverage = (Coverage){.floors = {[PURGE_TAG] = floor, [PURGE_PREFIX] = floor}};
    pthread_mutex_unlock(&ledger->coverage_lock);
    if (ledger->epoch != epoch && ledger->highest_number) {
        index_forget_numbers(ledger->index);
        ledger->highest_number = 0;
    }
    ledger->epoch = epoch;
    pthread_mutex_unlock(&ledger->writing);
}

void ledger_raise_floor(Ledger *ledger, PurgeKind kind, uint64_t floor) {
    pthread_mutex_lock(&ledger->coverage_lock);
    ledger->coverage.floors[kind] = MAX(ledger->coverage.floors[kind], floor);
    pthread_mutex_unlock(&ledger->coverage_lock);
}

typedef struct {
    const PurgeIndex *index;
    Mark since;
    Findings *findings;
} TagSearch;

static void find_tag(Text tag, void *context) {
    const TagSearch *search = context;
    index_find_tag(search->index, tag, search->since, search->findings);
}

static void find_url(Ledger *ledger, Text url, const Entry *entry, Mark since, Findings *findings) {
    index_find_url(ledger->index, url, entry ? entry->id ^ entry->node.key.low : 0, since,
                   findings);
}

static void find_groups(const Ledger *ledger, Text url, const Entry *entry, Mark since,
                        Findings *findings) {
    index_find_prefixes(ledger->index, url, since, findings);
    if (entry && (entry->flags & ENTRY_HAS_TAGS) && index_has_kind(ledger->index, PURGE_TAG, since))
        tags_in_block(entry_block(entry), find_tag, &(TagSearch){ledger->index, since, findings});
}

static unsigned purge_state_of(const Findings *findings) {
    return (findings->has_mode[PURGE_HARD] ? PURGE_STATE_VOID : 0U) |
           (findings->has_mode[PURGE_SOFT] ? PURGE_STATE_SOFT : 0U) |
           (findings->has_mode[PURGE_EXPIRE] ? PURGE_STATE_EXPIRED : 0U) |
           (findings->is_incomplete ? PURGE_STATE_UNPROVEN : 0U);
}

unsigned ledger_state_of_url(Ledger *ledger, Text url, uint64_t since) {
    Findings findings = {0};
    find_url(ledger, url, NULL, (Mark){since, IGNORED}, &findings);
    find_groups(ledger, url, NULL, (Mark){since, IGNORED}, &findings);
    return purge_state_of(&findings);
}

bool ledger_has_purged_tag(const Ledger *ledger, Text tag, uint64_t since) {
    Findings findings = {0};
    if (index_has_kind(ledger->index, PURGE_TAG, (Mark){since, IGNORED}))
        index_find_tag(ledger->index, tag, (Mark){since, IGNORED}, &findings);
    return purge_state_of(&findings) != 0;
}

static unsigned note_doubts(const Ledger *ledger, Entry *entry, uint64_t began) {
    if (ledger->last_doubt.tick <= began)
        return 0;
    Time until = ledger->last_doubt.until;
    if (ledger->earlier_doubts.tick > began)
        until = MIN(until, ledger->earlier_doubts.until);
    if (!(entry->purge_state & PURGE_STATE_DOUBTED) || until / SECOND < entry->trusted_until)
        entry->trusted_until = (uint32_t)(until / SECOND);
    return PURGE_STATE_DOUBTED;
}

void ledger_admit(Ledger *ledger, Entry *entry, uint64_t began, uint64_t checked) {
    uint64_t tick = ledger->tick;
    Text url = entry_part(entry, PART_URL);
    Findings findings = {0};
    find_url(ledger, url, entry, (Mark){checked, IGNORED}, &findings);
    find_groups(ledger, url, entry, (Mark){began, IGNORED}, &findings);
    unsigned purge_state = purge_state_of(&findings) | note_doubts(ledger, entry, began);
    if (purge_state)
        entry->purge_state |= (uint8_t)purge_state;
    atomic_store_explicit(&entry->checked, tick, memory_order_release);
}

unsigned ledger_state(Ledger *ledger, Entry *entry) {
    uint64_t checked = entry->checked;
    if (checked != ledger->tick && !(entry->flags & ENTRY_IS_VARY_INDEX))
        ledger_admit(ledger, entry, checked, checked);
    return entry->purge_state;
}

static bool is_covered(Ledger *ledger, const Entry *entry, Position position) {
    Coverage coverage = read_coverage(ledger);
    return position.epoch && position.epoch == coverage.position.epoch &&
           position.number >= coverage.floors[PURGE_PREFIX] &&
           (position.number >= coverage.floors[PURGE_TAG] || !(entry->flags & ENTRY_HAS_TAGS));
}

void ledger_admit_shared(Ledger *ledger, Entry *entry, Position position) {
    entry->checked = ledger->tick;
    Text url = entry_part(entry, PART_URL);
    Mark since = {ledger->settled_tick, position.number};
    Findings findings = {0};
    /* It is asked twice, since the log may change during the search. */
    bool was_covered = is_covered(ledger, entry, position);
    if (was_covered) {
        find_url(ledger, url, entry, since, &findings);
        /* A URL purge also voids its entries in Redis, so forgetting it does no harm. */
        findings.is_incomplete = false;
        find_groups(ledger, url, entry, since, &findings);
    }
    entry->purge_state =
        (uint8_t)(was_covered && is_covered(ledger, entry, position) ? purge_state_of(&findings)
                                                                     : PURGE_STATE_UNPROVEN);
}

uint64_t ledger_last_number(Ledger *ledger, Text url, const Entry *entry) {
    uint64_t highest = ledger->highest_number;
    Mark since = {IGNORED, highest - MIN(highest, RECENT_NUMBERS)};
    Findings findings = {0};
    find_url(ledger, url, NULL, since, &findings);
    find_groups(ledger, url, entry, since, &findings);
    return findings.number;
}
