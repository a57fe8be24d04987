/* /explain: what this instance would do with a GET of one URL. It changes nothing. */
#include "admin/call.h"

#include "base/grace.h"
#include "cache/refresh.h"
#include "http/tags.h"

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

static bool is_kept_warm(const Ask *ask) {
    const Words *urls = &ask->route->keep_warm;
    for (size_t i = 0; i < urls->count; i++)
        if (text_equal(urls->items[i], ask->request.target))
            return true;
    return false;
}

static void describe_refresh(json_t *out, const Ask *ask, const Lookup *lookup, Time now) {
    const Entry *entry = lookup->entry;
    Time window = refresh_window(entry, ask->route);
    if (lookup->use != USE_FRESH) {
        set_text(out, "refresh", TEXT("at the next request"));
    } else if (entry->is_watched || is_kept_warm(ask)) {
        set_text(out, "refresh", TEXT("by timer"));
        set_seconds(out, "refresh_in_seconds",
                    MAX(0, refresh_due(entry, ask->route, lookup->life.expires) - now));
    } else {
        set_text(out, "refresh", TEXT("on demand"));
        set_seconds(out, "refresh_in_seconds", MAX(0, lookup->life.expires - window - now));
    }
}

static void describe_entry(json_t *out, const Ask *ask, const Lookup *lookup, Time now) {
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
    describe_refresh(out, ask, lookup, now);
    if (!(entry->flags & ENTRY_IS_REUSABLE))
        set_reason(out, REASON_NO_CACHE);
}

static void describe_absence(json_t *out, Cache *cache, const Lookup *lookup, Time now) {
    Reason reason = lookup->is_for_others
                        ? REASON_CREDENTIALS
                        : notes_get(cache->notes, lookup->key, lookup->is_personal, now).reason;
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

static json_t *explain(const Proxy *proxy, const Ask *ask) {
    json_t *out = json_pack("{s:s, s:s?, s:b}", "route", ask->route->section.name.at, "upstream",
                            ask->route->upstream ? ask->route->upstream->section.name.at : NULL,
                            "stored", false);
    if (ask->bypass || !ask->route->upstream) {
        set_reason(out, ask->route->upstream ? ask->bypass : REASON_NO_ROUTE);
        return out;
    }
    Time now = clock_now();
    grace_enter();
    Lookup lookup = cache_lookup(proxy->cache, ask, now, proxy->recheck_within);
    set_text(out, "target", ask->target);
    json_object_set_new(out, "key", json_sprintf(KEY_FORMAT, KEY_ARGS(lookup.key)));
    json_object_set_new(out, "stored", json_boolean(lookup.entry));
    if (lookup.entry)
        describe_entry(out, ask, &lookup, now);
    else
        describe_absence(out, proxy->cache, &lookup, now);
    grace_leave();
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
    Ask *ask = has_headers ? ask_for_url(call->admin->config, buffer_text(&url), TEXT(""),
                                         buffer_text(&block))
                           : NULL;
    if (ask)
        call_send_json(call, 200, explain(call->admin->proxy, ask));
    else if (has_headers)
        call_refuse(call, 400, "url must be a path such as /a?b=1, or a whole URL");
    else
        call_refuse(call, 400, "headers must be an array of \"Name: value\"");
    ask_release(ask);
    buffer_free(&url);
    buffer_free(&block);
}
