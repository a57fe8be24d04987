#include "purge/history.h"

#include "base/random.h"

/* Names are hashes of what clients write to, so their slots are mixed with a secret. */
static uint64_t secret;

__attribute__((constructor)) static void choose_secret(void) {
    secret = random_number() | 1;
}

static uint64_t slot_name(Purge purge, bool is_soft) {
    return ((purge.name + ((uint64_t)purge.detail << 2)) & ~(uint64_t)3) | 2 | is_soft;
}

/* The name's slot, or the empty one where it would go. */
static size_t find_slot(const Generation *generation, uint64_t name) {
    size_t slot = (size_t)(((name >> 1) * secret) >> 48);
    for (uint64_t found; (found = generation->slots[slot].name) && found != name;)
        slot = (slot + 1) % HISTORY_SLOTS;
    return slot;
}

uint64_t history_next_horizon(const History *history) {
    size_t newer = history->newer;
    return history->generations[newer].count < HISTORY_NAMES
               ? 0
               : history->generations[!newer].latest.tick;
}

static void forget_older(History *history) {
    Generation *older = &history->generations[!history->newer];
    history->horizon_tick = MAX(history->horizon_tick, older->latest.tick);
    history->horizon_number = MAX(history->horizon_number, older->latest.number);
    for (size_t slot = 0; older->count && slot < HISTORY_SLOTS; slot++)
        atomic_store_explicit(&older->slots[slot].name, 0, memory_order_release);
    older->count = 0;
    older->latest = (Mark){0};
    history->newer = !history->newer;
}

static bool find_mark(const History *history, uint64_t name, Mark *mark) {
    size_t newer = history->newer;
    for (size_t i = 0; i < 2; i++) {
        const Generation *generation = &history->generations[newer ^ i];
        size_t slot = find_slot(generation, name);
        if (generation->slots[slot].name == name) {
            *mark = (Mark){generation->slots[slot].tick, generation->slots[slot].number};
            return true;
        }
    }
    return false;
}

void history_add(History *history, Purge purge, Mark mark) {
    uint64_t name = slot_name(purge, purge.is_soft);
    Mark old = {0};
    find_mark(history, name, &old);
    mark.tick = MAX(mark.tick, old.tick);
    if (old.number != NUMBER_PENDING)
        mark.number = MAX(mark.number, old.number);
    if (history->generations[history->newer].count == HISTORY_NAMES)
        forget_older(history);

    Generation *generation = &history->generations[history->newer];
    size_t slot = find_slot(generation, name);
    generation->count += generation->slots[slot].name != name;
    generation->slots[slot].tick = mark.tick;
    generation->slots[slot].number = mark.number;
    generation->slots[slot].name = name;
    generation->latest.tick = MAX(generation->latest.tick, mark.tick);
    if (mark.number != NUMBER_PENDING)
        generation->latest.number = MAX(generation->latest.number, mark.number);
    history->latest_tick = MAX(history->latest_tick, mark.tick);
}

static void raise_to(Mark *mark, const History *history, uint64_t name) {
    Mark found;
    if (find_mark(history, name, &found))
        *mark = (Mark){MAX(mark->tick, found.tick), MAX(mark->number, found.number)};
}

void history_find(const History *history, Purge purge, Marks *marks) {
    raise_to(&marks->hard, history, slot_name(purge, false));
    raise_to(&marks->soft, history, slot_name(purge, true));
}

void history_forget_numbers(History *history) {
    history->horizon_number = 0;
    for (size_t i = 0; i < 2; i++) {
        Generation *generation = &history->generations[i];
        generation->latest.number = 0;
        for (size_t slot = 0; generation->count && slot < HISTORY_SLOTS; slot++)
            if (generation->slots[slot].name)
                generation->slots[slot].number = 0;
    }
}
