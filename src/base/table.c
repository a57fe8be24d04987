#include "base/table.h"

#include "base/random.h"

#include <assert.h>
#include <stdlib.h>

typedef _Atomic(TableNode *) Link;

bool table_init(Table *table) {
    table->secret = random_number() | 1;
    table->buckets = 64;
    table->count = 0;
    memset(table->segments, 0, sizeof table->segments);
    table->segments[0] = calloc(TABLE_SEGMENT_SIZE, sizeof(Link));
    return table->segments[0] != NULL;
}

void table_free(Table *table) {
    for (size_t i = 0; i < TABLE_SEGMENTS; i++)
        free(table->segments[i]);
}

static Link *bucket_at(const Table *table, size_t index) {
    return &table->segments[index / TABLE_SEGMENT_SIZE][index % TABLE_SEGMENT_SIZE];
}

static size_t power_of_two_within(size_t number) {
    return (size_t)1 << (63 - __builtin_clzll(number));
}

/* The secret stops a client from searching for URLs that share a bucket. */
static size_t index_of(const Table *table, Key key, size_t buckets) {
    size_t hash = (size_t)((key.low * table->secret) >> 32);
    size_t half = power_of_two_within(buckets);
    size_t index = hash & (2 * half - 1);
    return index < buckets ? index : index - half;
}

static Link *bucket_of(const Table *table, Key key) {
    return bucket_at(table, index_of(table, key, table->buckets));
}

TableNode *table_bucket(const Table *table, size_t index) {
    return *bucket_at(table, index);
}

TableNode *table_find(const Table *table, Key key) {
    TableNode *node = *bucket_of(table, key);
    while (node && !key_equal(node->key, key))
        node = node->next;
    return node;
}

static void split_one_bucket(Table *table) {
    size_t added = table->buckets;
    size_t segment = added / TABLE_SEGMENT_SIZE;
    if (segment == TABLE_SEGMENTS)
        return;
    if (!table->segments[segment])
        table->segments[segment] = calloc(TABLE_SEGMENT_SIZE, sizeof(Link));
    if (!table->segments[segment])
        return;
    Link *from = bucket_at(table, added - power_of_two_within(added));
    Link *to = bucket_at(table, added);
    for (TableNode *node; (node = *from);) {
        if (index_of(table, node->key, added + 1) != added) {
            from = &node->next;
            continue;
        }
        *from = node->next;
        node->next = NULL;
        *to = node;
        to = &node->next;
    }
    table->buckets = added + 1;
}

void table_add(Table *table, TableNode *node) {
    /* Half empty, since each step along a chain is a wait for memory. */
    table->count++;
    for (int i = 0; i < 2 && 2 * table->count > table->buckets; i++)
        split_one_bucket(table);
    Link *bucket = bucket_of(table, node->key);
    node->next = *bucket;
    *bucket = node;
}

void table_remove(Table *table, TableNode *node) {
    Link *link = bucket_of(table, node->key);
    for (TableNode *found; (found = *link) != node; link = &found->next)
        assert(found);
    *link = node->next;
    table->count--;
}
