#include "auth/verdicts.h"

#include "base/random.h"
#include "base/thread.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { WAYS = 8 };

/* A sequence lock: `version` is odd during a write, and a reader that sees it move gives up. */
typedef struct {
    alignas(CACHE_LINE) atomic_uint version;
    _Atomic Reason reason;
    _Atomic uint64_t key_high, key_low, identity_high, identity_low;
    _Atomic Time until;
    _Atomic int64_t basis;
    _Atomic Time used_at; /* in seconds, so that readers seldom write to the line */
} Slot;

struct Verdicts {
    uint64_t secret;
    Slot *slots[SHELF_COUNT];
    size_t sets[SHELF_COUNT];
    size_t size;
};

/* Mapped, so that it is aligned and takes memory only as it fills. */
Verdicts *verdicts_new(size_t capacity) {
    size_t genuine = MAX(1, capacity / WAYS);
    size_t refused = MAX(1, genuine / 8);
    size_t size = (genuine + refused) * WAYS * sizeof(Slot);
    Verdicts *verdicts = malloc(sizeof *verdicts);
    Slot *slots = verdicts
                      ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : MAP_FAILED;
    if (slots == MAP_FAILED) {
        free(verdicts);
        return NULL;
    }
    *verdicts =
        (Verdicts){random_number() | 1, {slots, slots + genuine * WAYS}, {genuine, refused}, size};
    return verdicts;
}

void verdicts_free(Verdicts *verdicts) {
    if (verdicts)
        munmap(verdicts->slots[0], verdicts->size);
    free(verdicts);
}

/* The secret stops a client from searching for credentials that share a set. */
static Slot *set_of(const Verdicts *verdicts, Shelf shelf, Key key) {
    uint64_t hash = (key.low * verdicts->secret) >> 32;
    return verdicts->slots[shelf] + ((hash * verdicts->sets[shelf]) >> 32) * WAYS;
}

static bool holds(const Slot *slot, Key key) {
    return slot->key_low == key.low && slot->key_high == key.high;
}

static Slot *slot_of(const Verdicts *verdicts, Shelf shelf, Key key) {
    Slot *set = set_of(verdicts, shelf, key);
    for (Slot *slot = set; slot < set + WAYS; slot++)
        if (holds(slot, key))
            return slot;
    return NULL;
}

bool verdicts_find(Verdicts *verdicts, Shelf shelf, Key key, Time now, Remembered *found) {
    Slot *slot = slot_of(verdicts, shelf, key);
    if (!slot)
        return false;
    unsigned version = slot->version;
    *found = (Remembered){
        slot->reason, {slot->identity_high, slot->identity_low}, slot->until, slot->basis};
    if (version % 2 || !holds(slot, key) || slot->version != version)
        return false;
    if (slot->used_at < now / SECOND)
        atomic_store_explicit(&slot->used_at, now / SECOND, memory_order_relaxed);
    return true;
}

static void write_slot(Slot *slot, Key key, Time now, Remembered verdict) {
    slot->version++;
    slot->key_high = key.high;
    slot->key_low = key.low;
    slot->reason = verdict.reason;
    slot->identity_high = verdict.identity.high;
    slot->identity_low = verdict.identity.low;
    slot->until = verdict.until;
    slot->basis = verdict.basis;
    slot->used_at = now / SECOND;
    slot->version++;
}

static int rank_of(const Slot *slot, Time now) {
    return slot->until <= now ? 0 : slot->reason ? 1 : 2;
}

/* One that has run out goes first. Next is one that lacks a claim, as all junk does if a check
 * answers strangers with a 2xx. Among equals, it is the one that was used longest ago. */
static bool is_worth_less(const Slot *a, const Slot *b, Time now) {
    int difference = rank_of(a, now) - rank_of(b, now);
    return difference ? difference < 0 : a->used_at < b->used_at;
}

void verdicts_put(Verdicts *verdicts, Shelf shelf, Key key, Time now, Remembered verdict) {
    Slot *chosen = slot_of(verdicts, shelf, key);
    if (!chosen) {
        Slot *set = chosen = set_of(verdicts, shelf, key);
        for (Slot *slot = set + 1; slot < set + WAYS; slot++)
            if (is_worth_less(slot, chosen, now))
                chosen = slot;
    }
    write_slot(chosen, key, now, verdict);
}

void verdicts_forget(Verdicts *verdicts, Shelf shelf, Key key) {
    Slot *slot = slot_of(verdicts, shelf, key);
    if (slot)
        write_slot(slot, (Key){0}, 0, (Remembered){0});
}
