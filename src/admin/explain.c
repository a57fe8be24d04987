/* /explain: what this instance would do with a GET of one URL. It changes nothing. */
#include "admin/call.h"

#include "base/epoch.h"
#include "http/tags.h"
#include "policy/refresh.h"

static void set_text(json_t *object, const char *name, Text text) {
    json_object_set_new(object, name, json_of_text(text));
}

static void set_seconds(json_t *object, const char *name, Time time) {
    Time milliseconds = time / MILLISECOND;
    json_object_set_new(object, name, json_real((double)milliseconds / 1000));
}

static void set_reason(json_t *object, Reason reason) {
    set_text(object, "reason", text_of(reason_info[reason].name));
    set_text(object, "meaning", text_of(reason_info[reason].meaning));
    set_text(object, "remedy", text_of(reason_info[reason].remedy));
}

static void append_tag(Text tag, void *tags) {
    json_array_append_new(tags, json_of_text(tag));
}

static bool is_kept_warm(const CacheRequest *request) {
    const Words *urls = &request->route->keep_warm;
    for (size_t i = 0; i < urls->count; i++)
        if (text_equal(urls->items[i], request->http.target))
            return true;
    return false;
}

static void describe_refresh(json_t *out, const CacheRequest *request, const Lookup *lookup,
                             Time now) {
    const Entry *entry = lookup->entry;
    Time window = refresh_window(entry, request->route);
    if (lookup->use != USE_FRESH) {
        set_text(out, "refresh", TEXT("at the next request"));
    } else if (entry->has_refresh_timer || is_kept_warm(request)) {
        set_text(out, "refresh", TEXT("by timer"));
        set_seconds(out, "refresh_in_seconds",
                    MAX(0, refresh_due(entry, request->route, lookup->life.expires) - now));
    } else {
        set_text(out, "refresh", TEXT("on demand"));
        set_seconds(out, "refresh_in_seconds", MAX(0, lookup->life.expires - window - now));
    }
}

static void describe_entry(json_t *out, const CacheRequest *request, const Lookup *lookup,
                           Time now) {
    const Entry *entry = lookup->entry;
    json_t *tags = json_array();
    tags_in_block(entry_block(entry), append_tag, tags);
    set_text(out, "state",
             lookup->use == USE_STALE_AND_REFRESH    ? TEXT("stale")
             : lookup->use == USE_AFTER_REVALIDATION ? TEXT("needs revalidation")
                                                     : TEXT("fresh"));
    json_object_set_new(out, "status", json_integer(entry->status));
    json_object_set_new(out, "bytes", json_integer((json_int_t)blob_slice(entry->body).text.size));
    set_seconds(out, "age_seconds", now - entry->born);
    set_seconds(out, "ttl_seconds", lookup->life.expires - now);
    set_seconds(out, "fetch_seconds", entry->fetch_time);
    set_text(out, "vary", entry_part(entry, PART_VARY));
    json_object_set_new(out, "tags", tags);
    describe_refresh(out, request, lookup, now);
    if (!(entry->flags & ENTRY_IS_REUSABLE))
        set_reason(out, REASON_NO_CACHE);
}

static void describe_absence(json_t *out, Cache *cache, const Lookup *lookup, Time now) {
    Reason reason = lookup->is_for_others
                        ? REASON_CREDENTIALS
                        : markers_get(cache->markers, lookup->key, lookup->is_personal, now).reason;
    if (reason)
        set_reason(out, reason);
    else
        set_text(out, "meaning",
                 lookup->occupant ? TEXT("It has been purged.")
                 : lookup->has_variants
                     ? TEXT("Other variants are stored; give their headers.")
                     : TEXT("No GET with these headers has been stored here, or it has "
                            "since expired, been purged or been evicted."));
}

static json_t *explain(const Proxy *proxy, const CacheRequest *request) {
    json_t *out =
        json_pack("{s:s, s:s?, s:b}", "route", request->route->section.name.at, "upstream",
                  request->route->upstream ? request->route->upstream->section.name.at : NULL,
                  "stored", false);
    if (request->bypass || !request->route->upstream) {
        set_reason(out, request->route->upstream ? request->bypass : REASON_NO_ROUTE);
        return out;
    }
    Time now = clock_now();
    epoch_enter();
    Lookup lookup = cache_lookup(proxy->cache, request, now, proxy->recheck_within);
    set_text(out, "target", request->target);
    json_object_set_new(out, "key", json_sprintf(KEY_FORMAT, KEY_ARGS(lookup.key)));
    json_object_set_new(out, "stored", json_boolean(lookup.entry));
    if (lookup.entry)
        describe_entry(out, request, &lookup, now);
    else
        describe_absence(out, proxy->cache, &lookup, now);
    epoch_leave();
    return out;
}

static bool add_headers(Buffer *block, const json_t *headers) {
    for (size_t i = 0; i < json_array_size(headers); i++) {
        buffer_add(block, json_text(json_array_get(headers, i)));
        buffer_add(block, TEXT("\r\n"));
    }
    return (!headers || json_is_array(headers)) && block_is_valid(buffer_text(block));
}

void answer_explain(AdminCall *call) {
    Buffer url = {0};
    Buffer block = {0};
    Text query = buffer_text(&call->query);
    if (call->json)
        buffer_add(&url, json_text(json_object_get(call->json, "url")));
    else if (text_equal(text_cut(&query, '='), TEXT("url")))
        buffer_add_unescaped(&url, query);
    bool has_headers = add_headers(&block, json_object_get(call->json, "headers"));
    CacheRequest *request = has_headers
                                ? cache_request_for_url(call->admin->config, buffer_text(&url),
                                                        TEXT(""), buffer_text(&block))
                                : NULL;
    if (request)
        call_send_json(call, 200, explain(call->admin->proxy, request));
    else if (has_headers)
        call_refuse(call, 400, "url must be a path such as /a?b=1, or a whole URL");
    else
        call_refuse(call, 400, "headers must be an array of \"Name: value\"");
    cache_request_release(request);
    buffer_free(&url);
    buffer_free(&block);
}
