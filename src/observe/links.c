#include "observe/links.h"

#include <math.h>
#include <stdlib.h>

/* A related write that left so many answers alone, and changed none, needs no purge. */
enum { PROOF_OF_NO_EFFECT = 50 };

static void add_link(Links *links, Link link) {
    for (size_t i = 0; i < links->count; i++)
        if (links->items[i].write == link.write &&
            links->items[i].write_place == link.write_place &&
            links->items[i].read_place == link.read_place)
            return;
    if (links->count < LINKS_MAX)
        links->items[links->count++] = link;
}

/* Two paths are related if one is the start of the other, or if they are about the same id. */
static void add_related(Links *links, const Pattern *write, const Pattern *read) {
    const Sighting *a = pattern_shape(write);
    const Sighting *b = pattern_shape(read);
    size_t common = MIN(a->depth, b->depth);
    int id = EVERY_URL;
    size_t place = 0;
    for (; place < common; place++) {
        bool is_id = shape_has_placeholder(a, place);
        if (is_id && shape_has_placeholder(b, place))
            id = (int)place;
        else if (!is_id &&
                 (shape_has_placeholder(b, place) || a->segments[place] != b->segments[place]))
            break;
    }
    /* A write to a collection adds an item, and leaves the others alone. */
    bool is_of_items = a->depth < b->depth && shape_has_placeholder(b, a->depth);
    if (id != EVERY_URL || (common && place == common && !is_of_items))
        add_link(links, (Link){write, id, id, true});
}

static void add_by_id(Links *links, const Pattern *write, const Pattern *read) {
    for (int i = 0; i < SEGMENTS_MAX; i++)
        for (int j = 0; j < SEGMENTS_MAX; j++)
            if (shape_has_placeholder(pattern_shape(write), (size_t)i) &&
                shape_has_placeholder(pattern_shape(read), (size_t)j))
                add_link(links, (Link){write, i, j});
}

void links_propose(Links *links, const Patterns *patterns, const Pattern *read) {
    const Pattern *end = patterns->items + patterns->count;
    links->count = 0;
    for (const Pattern *write = patterns->items; write < end; write++)
        if (pattern_shape(write)->is_write)
            add_related(links, write, read);
    for (const Pattern *write = patterns->items; write < end; write++) {
        if (!pattern_shape(write)->is_write)
            continue;
        add_link(links, (Link){write, EVERY_URL, EVERY_URL});
        add_by_id(links, write, read);
    }
}

typedef struct {
    uint32_t id;
    Time ended, began;
} Write;

static uint32_t id_at(const Sighting *sighting, int place) {
    return place == EVERY_URL ? 0 : sighting->segments[place];
}

static int compare_writes(const void *first, const void *second) {
    const Write *a = first;
    const Write *b = second;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->ended > b->ended) - (a->ended < b->ended);
}

/* The first write to `id` that ended at `since` or later. */
static const Write *find_write(const Write *writes, size_t count, uint32_t id, Time since) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_writes(&writes[middle], &(Write){id, since}) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && writes[low].id == id ? &writes[low] : NULL;
}

static bool mark(const Link *link, uint64_t bit, Series *series) {
    size_t count = link->write->count;
    Write *writes = malloc(count * sizeof *writes);
    if (!writes)
        return false;
    for (size_t i = 0; i < count; i++) {
        const Sighting *write = link->write->items[i];
        writes[i] = (Write){id_at(write, link->write_place), write->ended, write->began};
    }
    qsort(writes, count, sizeof *writes, compare_writes);
    for (Step *step = series->steps; step < series->steps + series->count; step++) {
        const Sighting *read = step->sighting;
        const Write *write =
            step->follows
                ? find_write(writes, count, id_at(read, link->read_place), step[-1].sighting->began)
                : NULL;
        if (write && write->began <= MAX(read->ended, step[-1].sighting->ended))
            step->overlapped |= bit;
        if (write && write->ended < read->began)
            step->purged |= bit;
    }
    free(writes);
    return true;
}

bool links_mark(const Links *links, uint64_t mask, Series *series) {
    for (size_t i = 0; i < links->count; i++)
        if ((mask >> i) & 1 && !mark(&links->items[i], 1ULL << i, series))
            return false;
    return true;
}

typedef struct {
    size_t changed, unchanged;
    double expected; /* changes that would have come anyway */
} Effect;

/* What followed the link's writes, where no link of `others` came between. */
static Effect effect_of(const Series *series, size_t link, uint64_t others, double own_rate) {
    Effect effect = {0};
    for (const Step *step = series->steps; step < series->steps + series->count; step++) {
        if (!((step->overlapped >> link) & 1) || (step->overlapped & others))
            continue;
        effect.changed += step_differs(step);
        effect.unchanged += !step_differs(step) && ((step->purged >> link) & 1);
        effect.expected +=
            fmin(1, own_rate * (double)(step->sighting->began - step[-1].sighting->began));
    }
    return effect;
}

/* Changes in a microsecond, where no link of `mask` came between. */
static double rate_of_own_changes(const Series *series, uint64_t mask) {
    double changes = 0;
    double time = 1;
    for (const Step *step = series->steps; step < series->steps + series->count; step++) {
        if (!step->follows || (step->overlapped & mask))
            continue;
        changes += step_differs(step);
        time += (double)(step->sighting->began - step[-1].sighting->began);
    }
    return changes / time;
}

/* Adds links of one kind, each time the one that explains the most changes that are left. */
static uint64_t cover_changes(const Links *links, const Series *series, uint64_t chosen,
                              bool is_by_id) {
    for (uint64_t best = 1; best; chosen |= best) {
        Effect most = {0};
        best = 0;
        for (size_t i = 0; i < links->count; i++) {
            if ((links->items[i].read_place != EVERY_URL) != is_by_id)
                continue;
            Effect effect = effect_of(series, i, chosen, 0);
            if (effect.changed > most.changed ||
                (effect.changed == most.changed && effect.unchanged < most.unchanged)) {
                most = effect;
                best = 1ULL << i;
            }
        }
    }
    return chosen;
}

uint64_t links_choose(const Links *links, const Series *series) {
    uint64_t related = 0;
    for (size_t i = 0; i < links->count; i++) {
        Effect effect = effect_of(series, i, 0, 0);
        if (links->items[i].is_related && (effect.changed || effect.unchanged < PROOF_OF_NO_EFFECT))
            related |= 1ULL << i;
    }
    uint64_t chosen =
        cover_changes(links, series, cover_changes(links, series, related, true), false);
    /* Where answers also change by themselves, any frequent write comes before some of that. */
    double own_rate = rate_of_own_changes(series, chosen);
    for (size_t i = links->count; i-- > 0;) {
        uint64_t bit = 1ULL << i;
        if (!(chosen & ~related & bit))
            continue;
        Effect effect = effect_of(series, i, chosen & ~bit, own_rate);
        if ((double)effect.changed <= effect.expected + 3 * sqrt(effect.expected))
            chosen &= ~bit;
    }
    return chosen;
}
