/* Configs, requests and entries from text, at whatever time a test chooses. They are never freed,
 * and stay in a leak checker's sight. */
#pragma once

#include "cache/cache.h"
#include "policy/freshness.h"
#include "policy/lookup.h"
#include "policy/storing.h"
#include "test.h"

#define NOW (1000 * DAY)
/* Sun, 09 Sep 2001 01:46:40 GMT */
#define WALL (1000000000 * SECOND)

Config *config_of(const char *conf);
/* `route` follows "[route /]". */
Config *config_with(const char *route);
Fields fields_of(const char *block);
CacheRequest *request_of(const Config *config, const char *url, const char *block);
CacheRequest *call_of(const Config *config, const char *method, const char *url, const char *block,
                      const char *body);
/* The origin's answer to `request`, at NOW and WALL and after `delay`. */
Verdict judge(const CacheRequest *request, int status, const char *block, Time delay);
Cache *cache_of(size_t limit);
/* Stores a 200 for `request`. The entry lasts only as long as the cache holds it. */
Entry *put(Cache *cache, const CacheRequest *request, const char *block, size_t body_size);
Use use_at(Cache *cache, const CacheRequest *request, Time now);
void purge_now(Cache *cache, PurgeKind kind, const char *name, bool is_soft);
/* Up to `count` of these parts, chosen at random and joined. */
char *random_text(const char *const *parts, size_t part_count, int count);

#define assert_text(text, expected) ck_assert_str_eq(string_of(text), expected)
