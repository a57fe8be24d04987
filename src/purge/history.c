#include "purge/history.h"

#include "base/random.h"

#include <stdlib.h>

enum { SLOTS = 1 << 16, HINTS = 1 << 16, MODE_BITS = 3 };

/* An open hash table. A label is more of the name's hash, with the mode plus one in its low bits.
 * Two names that share a place and a label purge each other's entries, which is safe. */
typedef struct {
    Latest latest;
    _Atomic uint64_t base_tick;
    size_t count;
    _Atomic uint32_t labels[SLOTS];
    _Atomic uint32_t ticks[SLOTS]; /* since `base_tick`; 0 for none */
    _Atomic uint64_t numbers[SLOTS];
} Generation;

struct History {
    uint64_t secret; /* names are hashes of what clients write to, so their places are mixed */
    size_t count, newest;
    uint64_t last_tick;
    Latest forgotten;
    Latest hints[HINTS]; /* a purge marks one for each half of its hint */
    Generation generations[];
};

typedef struct {
    size_t slot;
    uint32_t label;
} Place;

void latest_raise(Latest *latest, Mark mark) {
    if (mark.tick > latest->tick)
        latest->tick = mark.tick;
    if (mark.number > latest->number)
        latest->number = mark.number;
}

History *history_new(size_t generations) {
    History *history = calloc(1, sizeof *history + generations * sizeof(Generation));
    if (history) {
        history->secret = random_number() | 1;
        history->count = generations;
    }
    return history;
}

static Place place_of(const History *history, Purge purge) {
    uint64_t hash = (purge.name + ((uint64_t)purge.detail << 2)) * history->secret;
    return (Place){(size_t)(hash >> 48), (uint32_t)(hash >> 16) & ~(uint32_t)MODE_BITS};
}

/* `forgotten` moves first, and readers look at it last. */
static Generation *reuse_oldest(History *history, uint64_t next_tick) {
    history->newest = (history->newest + 1) % history->count;
    Generation *oldest = &history->generations[history->newest];
    latest_raise(&history->forgotten, (Mark){oldest->latest.tick, oldest->latest.number});
    oldest->latest.tick = oldest->latest.number = 0;
    for (size_t slot = 0; oldest->count && slot < SLOTS; slot++)
        atomic_store_explicit(&oldest->labels[slot], 0, memory_order_release);
    oldest->count = 0;
    oldest->base_tick = next_tick ? next_tick - 1 : history->last_tick;
    return oldest;
}

void history_add(History *history, Purge purge, Mark mark) {
    Generation *generation = &history->generations[history->newest];
    if (generation->count == HISTORY_NAMES || mark.tick > generation->base_tick + UINT32_MAX)
        generation = reuse_oldest(history, mark.tick);
    Place place = place_of(history, purge);
    uint32_t label = place.label | (purge.mode + 1);
    size_t slot = place.slot;
    while (generation->labels[slot] && generation->labels[slot] != label)
        slot = (slot + 1) % SLOTS;
    bool is_new = !generation->labels[slot];
    if (is_new || mark.tick)
        generation->ticks[slot] = mark.tick ? (uint32_t)(mark.tick - generation->base_tick) : 0;
    if (is_new || mark.number > generation->numbers[slot])
        generation->numbers[slot] = mark.number;
    generation->labels[slot] = label;
    generation->count += is_new;
    history->last_tick = MAX(history->last_tick, mark.tick);
    latest_raise(&generation->latest, mark);
    latest_raise(&history->hints[purge.hint % HINTS], mark);
    latest_raise(&history->hints[purge.hint / HINTS], mark);
}

void history_forget_numbers(History *history) {
    history->forgotten.number = 0;
    for (size_t i = 0; i < history->count; i++) {
        Generation *generation = &history->generations[i];
        for (size_t slot = 0; generation->latest.number && slot < SLOTS; slot++)
            if (generation->labels[slot])
                atomic_store_explicit(&generation->numbers[slot], 0, memory_order_release);
        if (generation->count)
            generation->latest.number = 0;
    }
    for (size_t hint = 0; hint < HINTS; hint++)
        if (history->hints[hint].number)
            history->hints[hint].number = 0;
}

bool history_may_hold(const History *history, uint32_t hint, Mark since) {
    return latest_is_after(&history->hints[hint % HINTS], since) &&
           latest_is_after(&history->hints[hint / HINTS], since);
}

uint64_t history_may_hold_each(const History *history, const uint32_t *hints, size_t count,
                               Mark since) {
    uint64_t found = 0;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&history->hints[hints[i] % HINTS]);
    for (size_t i = 0; i < count; i++)
        found |= (uint64_t)history_may_hold(history, hints[i], since) << i;
    return found;
}

static void find_in(const Generation *generation, Place place, Mark since, Findings *findings) {
    uint32_t label;
    for (size_t slot = place.slot; (label = generation->labels[slot]); slot = (slot + 1) % SLOTS) {
        if ((label & ~(uint32_t)MODE_BITS) != place.label)
            continue;
        uint32_t tick = generation->ticks[slot];
        uint64_t number = generation->numbers[slot];
        if (number <= since.number && (!tick || generation->base_tick + tick <= since.tick))
            continue;
        PurgeMode mode = (PurgeMode)((label & MODE_BITS) - 1);
        findings->has_mode[mode] = true;
        if (mode != PURGE_SOFT)
            findings->number = MAX(findings->number, number);
    }
}

void history_find(const History *history, Purge purge, Mark since, Findings *findings) {
    Place place = place_of(history, purge);
    for (size_t i = 0; i < history->count; i++)
        if (latest_is_after(&history->generations[i].latest, since))
            find_in(&history->generations[i], place, since, findings);
    findings->is_incomplete |= latest_is_after(&history->forgotten, since);
}
