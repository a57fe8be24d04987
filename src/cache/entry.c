#include "cache/entry.h"

#include "base/random.h"

Entry *entry_new(const Text parts[PART_COUNT]) {
    size_t size = 0;
    for (Part part = 0; part < PART_COUNT; part++)
        size += parts[part].size;
    Entry *entry = counted_alloc(MAX(offsetof(Entry, text) + size, sizeof *entry));
    if (!entry)
        return NULL;
    memset(entry, 0, sizeof *entry);
    entry->id = random_number();
    atomic_init(&entry->holders, 1);
    char *cursor = entry->text;
    for (Part part = 0; part < PART_COUNT; part++) {
        text_place(&cursor, parts[part]);
        entry->ends[part] = (uint32_t)(cursor - entry->text);
    }
    return entry;
}

Entry *entry_new_vary_index(Key key, Text text, const Entry *variant) {
    Entry *entry = entry_new((Text[PART_COUNT]){[PART_VARY] = text});
    if (entry) {
        entry->node.key = key;
        entry->flags = ENTRY_IS_VARY_INDEX | (variant->flags & ENTRY_HAS_VALIDATOR);
        entry->born = variant->born;
        entry->expires = entry_useful_until(variant);
    }
    return entry;
}

Entry *entry_hold(Entry *entry) {
    if (entry)
        entry->holders++;
    return entry;
}

void entry_release(Entry *entry) {
    if (!entry || --entry->holders > 0)
        return;
    blob_release(entry->body);
    blob_release(entry->encoded);
    counted_free(entry);
}

size_t entry_cost(const Entry *entry) {
    return counted_cost(entry) + blob_cost(entry->body) + blob_cost(entry->encoded);
}

static Time window(int32_t stated, Time of_route) {
    return stated == UNSTATED ? of_route : stated * SECOND;
}

Life entry_life(const Entry *entry, const Route *route) {
    Time expires = entry->expires;
    if (entry->flags & (ENTRY_LIVES_BY_TTL | ENTRY_LIVES_BY_NOT_FOUND_TTL)) {
        Time ttl = entry->flags & ENTRY_LIVES_BY_TTL ? route->ttl : route->not_found_ttl;
        if (!ttl)
            return (Life){entry->born, entry->born, entry->born};
        expires = MIN(expires, entry->born + ttl);
    }
    Time while_revalidating =
        expires + window(entry->stale_while_revalidate, route->stale_while_revalidate);
    Time if_error = expires + window(entry->stale_if_error, route->stale_if_error);
    return (Life){expires, while_revalidating, MAX(if_error, while_revalidating)};
}
