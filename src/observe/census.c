#include "observe/census.h"

#include <stdlib.h>

bool census_init(Census *census, size_t capacity) {
    size_t size = capacity + capacity / 2 + 1;
    *census = (Census){.slots = calloc(size, sizeof *census->slots), .size = size};
    census->capacity = census->slots ? capacity : 0;
    return census->slots != NULL;
}

void census_free(Census *census) {
    free(census->slots);
    *census = (Census){0};
}

static struct CensusSlot *find(const Census *census, uint64_t key) {
    size_t index = (hash_join(key, 0) >> 16) % census->size;
    while (census->slots[index].is_used && census->slots[index].key != key)
        index = (index + 1) % census->size;
    return &census->slots[index];
}

uint32_t *census_at(Census *census, uint64_t key) {
    struct CensusSlot *slot = census->slots ? find(census, key) : NULL;
    if (!slot || (!slot->is_used && census->count == census->capacity))
        return NULL;
    census->count += !slot->is_used;
    slot->is_used = true;
    slot->key = key;
    return &slot->number;
}

uint32_t census_get(const Census *census, uint64_t key) {
    return census->slots ? find(census, key)->number : 0;
}

void census_add(Census *census, uint64_t key) {
    uint32_t *number = census_at(census, key);
    if (number)
        ++*number;
}
