#include "unit/fixtures.h"

#include "base/epoch.h"

static void *kept(void *memory) {
    return *(void **)scratch(sizeof memory) = memory;
}

Config *config_of(const char *conf) {
    Buffer errors = {0};
    Config *config = config_parse(&(ConfigSource){0}, text_of(conf), &errors);
    REQUIRE(config, "%s", buffer_string(&errors));
    return kept(config);
}

Config *config_with(const char *route) {
    return config_of(format("[upstream a]\nurl = http://a\n[route /]\n%s", route));
}

Fields fields_of(const char *block) {
    Fields fields = {.items = scratch(FIELDS_MAX * sizeof(Field))};
    fields_add_block(&fields, text_of(block));
    return fields;
}

CacheRequest *call_of(const Config *config, const char *method, const char *url, const char *block,
                      const char *body) {
    CacheRequest *request = cache_request_for_call(config, text_of(method), text_of(url), TEXT(""),
                                                   text_of(block), text_of(body));
    REQUIRE(request, "%s is no URL", url);
    return kept(request);
}

CacheRequest *request_of(const Config *config, const char *url, const char *block) {
    return call_of(config, "GET", url, block, "");
}

static Verdict judge_unkept(const CacheRequest *request, int status, const char *block,
                            Time delay) {
    FIELDS_ON_STACK(fields);
    Buffer withheld = {0};
    fields_add_block(&fields, text_of(block));
    Verdict verdict = intake_judge(
        &(Intake){request, REASON_NONE, status, &fields, LENGTH_UNKNOWN, NOW, WALL, delay},
        &withheld);
    buffer_free(&withheld);
    return verdict;
}

Verdict judge(const CacheRequest *request, int status, const char *block, Time delay) {
    Verdict verdict = judge_unkept(request, status, block, delay);
    kept(verdict.entry);
    return verdict;
}

Cache *cache_of(size_t limit) {
    return kept(cache_new(limit));
}

Entry *put(Cache *cache, const CacheRequest *request, const char *block, size_t body_size) {
    Entry *entry = judge_unkept(request, 200, block, 0).entry;
    if (body_size) {
        entry->body = blob_new(body_size);
        memset(entry->body->bytes, 'b', body_size);
    }
    entry->checked = ledger_tick(cache->ledger);
    cache_put_vary_index(cache, request, entry);
    cache_put(cache, entry);
    entry_release(entry);
    return entry;
}

Use use_at(Cache *cache, const CacheRequest *request, Time now) {
    epoch_enter();
    Lookup lookup = cache_lookup(cache, request, now, 30 * SECOND);
    if (lookup.entry)
        store_touch(lookup.entry);
    epoch_leave();
    return lookup.use;
}

void purge_now(Cache *cache, PurgeKind kind, const char *name, bool is_soft) {
    BUFFER_ON_STACK(list, PURGE_SIZE);
    purge_add(&list, purge_of(kind, text_of(name), is_soft));
    cache_purge(cache, buffer_text(&list), 0);
    buffer_free(&list);
}

char *random_text(const char *const *parts, size_t part_count, int count) {
    char *text = scratch(1);
    for (int left = random_below(count + 1); left > 0; left--)
        text = format("%s%s", text, parts[random_below((int)part_count)]);
    return text;
}
