/* A number for each of a bounded set of hashes, for one thread. */
#pragma once

#include "base/text.h"

typedef struct {
    struct CensusSlot {
        uint64_t key;
        uint32_t number;
        bool is_used;
    } * slots;
    size_t size, count, capacity;
} Census;

/* False without memory, and the census then has room for nothing. */
bool census_init(Census *census, size_t capacity);
void census_free(Census *census);
/* The key's number, which starts at 0. NULL if the key is new and there is no room. */
uint32_t *census_at(Census *census, uint64_t key);
uint32_t census_get(const Census *census, uint64_t key);
void census_add(Census *census, uint64_t key);

/* Joins two hashes. The order matters. */
static inline uint64_t hash_join(uint64_t first, uint64_t second) {
    uint64_t mixed = (first ^ (first >> 29)) * 0x9e3779b97f4a7c15 + second;
    return (mixed ^ (mixed >> 32)) * 0xbf58476d1ce4e5b9;
}
