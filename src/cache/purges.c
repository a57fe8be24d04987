#include "cache/purges.h"

#include "base/metrics.h"
#include "http/tags.h"

#include <pthread.h>
#include <stdlib.h>

struct Purges {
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

Purges *purges_new(void (*sweep)(void *context), void *context) {
    Purges *purges = calloc(1, sizeof *purges);
    if (purges) {
        pthread_mutex_init(&purges->writing, NULL);
        pthread_mutex_init(&purges->position_lock, NULL);
        purges->sweep = sweep;
        purges->context = context;
    }
    return purges;
}

void purges_free(Purges *purges) {
    free(purges);
}

uint64_t purges_tick(const Purges *purges) {
    return purges->tick;
}

void purges_swept(Purges *purges, uint64_t tick) {
    purges->swept_tick = tick;
}

/* The tick moves last, so whoever sees it also sees the purge. */
static void record(Purges *purges, Text list, uint64_t number, bool affects_ours) {
    pthread_mutex_lock(&purges->writing);
    for (Purge purge; purge_next(&list, &purge);) {
        History *history = purge.kind == PURGE_URL ? &purges->urls : &purges->groups;
        if (history_next_horizon(history) > purges->swept_tick)
            purges->sweep(purges->context);
        if (purge.kind == PURGE_PREFIX)
            purges->prefix_lengths[purge.detail / 64] |= (uint64_t)1 << (purge.detail % 64);
        history_add(history, purge, (Mark){affects_ours ? purges->tick + 1 : 0, number});
        purges->tick += affects_ours;
        metric_add(METRIC_PURGES, affects_ours);
    }
    pthread_mutex_unlock(&purges->writing);
}

void purges_apply(Purges *purges, Text list, uint64_t number) {
    record(purges, list, number, true);
}

void purges_recall(Purges *purges, Text list, uint64_t number) {
    record(purges, list, number, false);
}

void purges_doubt(Purges *purges, Time until) {
    pthread_mutex_lock(&purges->writing);
    /* Entries must take note of the last doubt's deadline before this one replaces it. */
    if (purges->doubt_tick > purges->swept_tick)
        purges->sweep(purges->context);
    purges->doubt_until = until;
    purges->doubt_tick = purges->tick + 1;
    purges->tick++;
    pthread_mutex_unlock(&purges->writing);
}

Position purges_position(Purges *purges) {
    pthread_mutex_lock(&purges->position_lock);
    Position position = purges->position;
    pthread_mutex_unlock(&purges->position_lock);
    return position;
}

void purges_advance(Purges *purges, Position position) {
    pthread_mutex_lock(&purges->position_lock);
    purges->position = position;
    pthread_mutex_unlock(&purges->position_lock);
}

void purges_restart(Purges *purges, uint64_t epoch, uint64_t floor) {
    pthread_mutex_lock(&purges->writing);
    pthread_mutex_lock(&purges->position_lock);
    bool is_new_log = purges->position.epoch != epoch;
    /* Until the caller has recalled the log and advanced, no entry from Redis can be judged. */
    purges->position = (Position){0};
    purges->floor = floor;
    pthread_mutex_unlock(&purges->position_lock);
    if (is_new_log) {
        history_forget_numbers(&purges->urls);
        history_forget_numbers(&purges->groups);
    }
    pthread_mutex_unlock(&purges->writing);
}

static void find_url(const Purges *purges, Text url, Marks *marks) {
    Purge purge = purge_of(PURGE_URL, url, false);
    history_find(&purges->urls, purge, marks);
    if (purge.detail)
        history_find(&purges->urls, (Purge){.name = purge.name}, marks);
}

/* Hashes `text` once, and looks it up at each length that some purged prefix has. */
static void find_prefixes(const Purges *purges, Text text, Marks *marks) {
    Digest digest;
    size_t hashed = 0;
    digest_start(&digest);
    for (size_t word = 0; word <= MIN(text.size, PURGE_PREFIX_MAX) / 64; word++) {
        for (uint64_t bits = purges->prefix_lengths[word]; bits; bits &= bits - 1) {
            size_t length = word * 64 + (size_t)__builtin_ctzll(bits);
            if (length > text.size)
                return;
            digest_add_raw(&digest, text_after(text_first(text, length), hashed));
            hashed = length;
            Digest copy = digest;
            history_find(&purges->groups,
                         (Purge){.name = digest_finish(&copy).high, .detail = (uint16_t)length},
                         marks);
        }
    }
}

typedef struct {
    const Purges *purges;
    Marks *marks;
} TagSearch;

static void find_tag(Text tag, void *context) {
    TagSearch *search = context;
    history_find(&search->purges->groups, purge_of(PURGE_TAG, tag, false), search->marks);
}

static void find_groups(const Purges *purges, Text url, const Entry *entry, Marks *marks) {
    Text path = purge_path_of(url);
    find_prefixes(purges, path, marks);
    if (path.size < url.size)
        find_prefixes(purges, url, marks);
    if (entry && (entry->flags & ENTRY_HAS_TAGS))
        tags_in_block(entry_block(entry), find_tag, &(TagSearch){purges, marks});
}

static unsigned standing_after(uint64_t since, uint64_t hard, uint64_t soft, uint64_t horizon) {
    return (hard > since ? STANDING_VOID : 0U) | (soft > since ? STANDING_SOFT : 0U) |
           (horizon > since ? STANDING_UNPROVEN : 0U);
}

static unsigned check_url(const Purges *purges, Text url, uint64_t since) {
    Marks marks = {0};
    if (purges->urls.latest_tick > since)
        find_url(purges, url, &marks);
    return standing_after(since, marks.hard.tick, marks.soft.tick, purges->urls.horizon_tick);
}

static unsigned check_groups(const Purges *purges, Text url, const Entry *entry, uint64_t since) {
    Marks marks = {0};
    if (purges->groups.latest_tick > since)
        find_groups(purges, url, entry, &marks);
    return standing_after(since, marks.hard.tick, marks.soft.tick, purges->groups.horizon_tick);
}

unsigned purges_standing_of_url(Purges *purges, Text url, uint64_t since) {
    return check_url(purges, url, since) | check_groups(purges, url, NULL, since);
}

void purges_admit(Purges *purges, Entry *entry, uint64_t began, uint64_t checked) {
    uint64_t tick = purges->tick;
    Text url = entry_part(entry, PART_URL);
    unsigned standing = check_url(purges, url, checked) | check_groups(purges, url, entry, began);
    if (purges->doubt_tick > began && !(entry->standing & STANDING_DOUBTED)) {
        entry->trusted_until = (uint32_t)(purges->doubt_until / SECOND);
        standing |= STANDING_DOUBTED;
    }
    if (standing)
        entry->standing |= (uint8_t)standing;
    atomic_store_explicit(&entry->checked, tick, memory_order_release);
}

unsigned purges_standing(Purges *purges, Entry *entry) {
    uint64_t checked = entry->checked;
    if (checked != purges->tick && !(entry->flags & ENTRY_IS_SIGNPOST))
        purges_admit(purges, entry, checked, checked);
    return entry->standing;
}

static Marks find_all(const Purges *purges, Text url, const Entry *entry) {
    Marks marks = {0};
    if (purges->urls.latest_tick)
        find_url(purges, url, &marks);
    find_groups(purges, url, entry, &marks);
    return marks;
}

/* A URL purge also voids its entries in Redis, so only the groups' history must reach back. */
void purges_admit_shared(Purges *purges, Entry *entry, Position position) {
    entry->checked = purges->tick;
    Marks marks = find_all(purges, entry_part(entry, PART_URL), entry);
    pthread_mutex_lock(&purges->position_lock);
    bool is_our_log = position.epoch && position.epoch == purges->position.epoch;
    uint64_t floor = MAX(purges->floor, purges->groups.horizon_number);
    pthread_mutex_unlock(&purges->position_lock);
    entry->standing = (uint8_t)(is_our_log ? standing_after(position.number, marks.hard.number,
                                                            marks.soft.number, floor)
                                           : STANDING_UNPROVEN);
}

uint64_t purges_last_number(Purges *purges, Text url, const Entry *entry) {
    uint64_t number = find_all(purges, url, entry).hard.number;
    return number == NUMBER_PENDING ? 0 : number;
}
