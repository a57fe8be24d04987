#include "cache/ledger.h"

#include "base/metrics.h"
#include "http/tags.h"

#include <pthread.h>
#include <stdlib.h>

struct Ledger {
    _Atomic uint64_t tick, swept_tick;
    _Atomic uint64_t doubt_tick;
    _Atomic Time doubt_until;
    /* Writes purge URLs all day, and must not push the rarer tags and prefixes out of memory. */
    History urls, groups;
    _Atomic uint64_t prefix_lengths[PURGE_PREFIX_MAX / 64 + 1];
    pthread_mutex_t writing, position_lock;
    Position position;
    uint64_t floor;
    void (*sweep)(void *context);
    void *context;
};

Ledger *ledger_new(void (*sweep)(void *context), void *context) {
    Ledger *ledger = calloc(1, sizeof *ledger);
    if (ledger) {
        pthread_mutex_init(&ledger->writing, NULL);
        pthread_mutex_init(&ledger->position_lock, NULL);
        ledger->sweep = sweep;
        ledger->context = context;
    }
    return ledger;
}

void ledger_free(Ledger *ledger) {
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
    for (Purge purge; purge_next(&list, &purge);) {
        History *history = purge.kind == PURGE_URL ? &ledger->urls : &ledger->groups;
        if (history_next_horizon(history) > ledger->swept_tick)
            ledger->sweep(ledger->context);
        if (purge.kind == PURGE_PREFIX)
            ledger->prefix_lengths[purge.detail / 64] |= (uint64_t)1 << (purge.detail % 64);
        history_add(history, purge, (Mark){affects_ours ? ledger->tick + 1 : 0, number});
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

void ledger_doubt(Ledger *ledger, Time until) {
    pthread_mutex_lock(&ledger->writing);
    /* Entries must take note of the last doubt's deadline before this one replaces it. */
    if (ledger->doubt_tick > ledger->swept_tick)
        ledger->sweep(ledger->context);
    ledger->doubt_until = until;
    ledger->doubt_tick = ledger->tick + 1;
    ledger->tick++;
    pthread_mutex_unlock(&ledger->writing);
}

Position ledger_position(Ledger *ledger) {
    pthread_mutex_lock(&ledger->position_lock);
    Position position = ledger->position;
    pthread_mutex_unlock(&ledger->position_lock);
    return position;
}

void ledger_advance(Ledger *ledger, Position position) {
    pthread_mutex_lock(&ledger->position_lock);
    ledger->position = position;
    pthread_mutex_unlock(&ledger->position_lock);
}

void ledger_restart(Ledger *ledger, uint64_t epoch, uint64_t floor) {
    pthread_mutex_lock(&ledger->writing);
    pthread_mutex_lock(&ledger->position_lock);
    bool is_new_log = ledger->position.epoch != epoch;
    /* Until the caller has recalled the log and advanced, no entry from Redis can be judged. */
    ledger->position = (Position){0};
    ledger->floor = floor;
    pthread_mutex_unlock(&ledger->position_lock);
    if (is_new_log) {
        history_forget_numbers(&ledger->urls);
        history_forget_numbers(&ledger->groups);
    }
    pthread_mutex_unlock(&ledger->writing);
}

static void find_url(const Ledger *ledger, Text url, Marks *marks) {
    Purge purge = purge_of(PURGE_URL, url, false);
    history_find(&ledger->urls, purge, marks);
    if (purge.detail)
        history_find(&ledger->urls, (Purge){.name = purge.name}, marks);
}

/* Hashes `text` once, and looks it up at each length that some purged prefix has. */
static void find_prefixes(const Ledger *ledger, Text text, Marks *marks) {
    Digest digest;
    size_t hashed = 0;
    digest_start(&digest);
    for (size_t word = 0; word <= MIN(text.size, PURGE_PREFIX_MAX) / 64; word++) {
        for (uint64_t bits = ledger->prefix_lengths[word]; bits; bits &= bits - 1) {
            size_t length = word * 64 + (size_t)__builtin_ctzll(bits);
            if (length > text.size)
                return;
            digest_add_raw(&digest, text_after(text_first(text, length), hashed));
            hashed = length;
            Digest copy = digest;
            history_find(&ledger->groups,
                         (Purge){.name = digest_finish(&copy).high, .detail = (uint16_t)length},
                         marks);
        }
    }
}

typedef struct {
    const Ledger *ledger;
    Marks *marks;
} TagSearch;

static void find_tag(Text tag, void *context) {
    TagSearch *search = context;
    history_find(&search->ledger->groups, purge_of(PURGE_TAG, tag, false), search->marks);
}

static void find_groups(const Ledger *ledger, Text url, const Entry *entry, Marks *marks) {
    Text path = purge_path_of(url);
    find_prefixes(ledger, path, marks);
    if (path.size < url.size)
        find_prefixes(ledger, url, marks);
    if (entry && (entry->flags & ENTRY_HAS_TAGS))
        tags_in_block(entry_block(entry), find_tag, &(TagSearch){ledger, marks});
}

static unsigned purge_state_after(uint64_t since, uint64_t hard, uint64_t soft, uint64_t horizon) {
    return (hard > since ? PURGE_STATE_VOID : 0U) | (soft > since ? PURGE_STATE_SOFT : 0U) |
           (horizon > since ? PURGE_STATE_UNPROVEN : 0U);
}

static unsigned check_url(const Ledger *ledger, Text url, uint64_t since) {
    Marks marks = {0};
    if (ledger->urls.latest_tick > since)
        find_url(ledger, url, &marks);
    return purge_state_after(since, marks.hard.tick, marks.soft.tick, ledger->urls.horizon_tick);
}

static unsigned check_groups(const Ledger *ledger, Text url, const Entry *entry, uint64_t since) {
    Marks marks = {0};
    if (ledger->groups.latest_tick > since)
        find_groups(ledger, url, entry, &marks);
    return purge_state_after(since, marks.hard.tick, marks.soft.tick, ledger->groups.horizon_tick);
}

unsigned ledger_state_of_url(Ledger *ledger, Text url, uint64_t since) {
    return check_url(ledger, url, since) | check_groups(ledger, url, NULL, since);
}

void ledger_admit(Ledger *ledger, Entry *entry, uint64_t began, uint64_t checked) {
    uint64_t tick = ledger->tick;
    Text url = entry_part(entry, PART_URL);
    unsigned purge_state =
        check_url(ledger, url, checked) | check_groups(ledger, url, entry, began);
    if (ledger->doubt_tick > began && !(entry->purge_state & PURGE_STATE_DOUBTED)) {
        entry->trusted_until = (uint32_t)(ledger->doubt_until / SECOND);
        purge_state |= PURGE_STATE_DOUBTED;
    }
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

static Marks find_all(const Ledger *ledger, Text url, const Entry *entry) {
    Marks marks = {0};
    if (ledger->urls.latest_tick)
        find_url(ledger, url, &marks);
    find_groups(ledger, url, entry, &marks);
    return marks;
}

/* A URL purge also voids its entries in Redis, so only the groups' history must reach back. */
void ledger_admit_shared(Ledger *ledger, Entry *entry, Position position) {
    entry->checked = ledger->tick;
    Marks marks = find_all(ledger, entry_part(entry, PART_URL), entry);
    pthread_mutex_lock(&ledger->position_lock);
    bool is_our_log = position.epoch && position.epoch == ledger->position.epoch;
    uint64_t floor = MAX(ledger->floor, ledger->groups.horizon_number);
    pthread_mutex_unlock(&ledger->position_lock);
    entry->purge_state =
        (uint8_t)(is_our_log ? purge_state_after(position.number, marks.hard.number,
                                                 marks.soft.number, floor)
                             : PURGE_STATE_UNPROVEN);
}

uint64_t ledger_last_number(Ledger *ledger, Text url, const Entry *entry) {
    uint64_t number = find_all(ledger, url, entry).hard.number;
    return number == NUMBER_PENDING ? 0 : number;
}
