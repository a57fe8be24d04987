/* /explain: what this instance would do with one request. It changes nothing. */
#include "admin/call.h"

#include "auth/auth.h"
#include "base/epoch.h"
#include "cache/key.h"
#include "http/target.h"
#include "policy/refresh.h"

static void set_text(json_t *object, const char *name, Text text) {
    json_object_set_new(object, name, json_of_text(text));
}

static void set_seconds(json_t *object, const char *name, Time time) {
    json_object_set_new(object, name, seconds_json(time));
}

static void set_reason(json_t *object, Reason reason) {
    set_text(object, "reason", text_of(reason_info[reason].name));
    set_text(object, "meaning", text_of(reason_info[reason].meaning));
    set_text(object, "remedy", text_of(reason_info[reason].remedy));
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
    set_text(out, "state",
             lookup->use == USE_STALE_AND_REFRESH    ? TEXT("stale")
             : lookup->use == USE_AFTER_REVALIDATION ? TEXT("needs revalidation")
                                                     : TEXT("fresh"));
    json_object_set_new(out, "status", json_integer(entry->status));
    json_object_set_new(out, "bytes", json_integer((json_int_t)blob_slice(entry->body).text.size));
    set_seconds(out, "age_seconds", now - entry->born);
    set_seconds(out, "ttl_seconds", lookup->life.expires - now);
    set_seconds(out, "fetch_seconds", entry->fetch_time);
    json_object_set_new(out, "tags", tags_json(entry));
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
    else if (lookup->occupant)
        set_text(out, "meaning", TEXT("It has been purged."));
    else
        set_text(out, "meaning",
                 TEXT("No answer to this request has been stored here, or it has since expired, "
                      "been purged or been evicted."));
}

static void set_words(json_t *object, const char *name, const Words *words) {
    json_t *list = words->count ? json_array() : NULL;
    for (size_t i = 0; i < words->count; i++)
        json_array_append_new(list, json_of_text(words->items[i]));
    json_object_set_new(object, name, list);
}

/* What picks this request's entry from among its URL's. */
static void describe_key(json_t *out, Cache *cache, const CacheRequest *request, Key key) {
    const Entry *index = store_find(cache->store, request->key);
    Text vary = index ? entry_part(index, PART_VARY) : TEXT("");
    Text credential = cache_request_credential_name(request, vary);
    BUFFER_ON_STACK(target, 256);
    target_add_without_secrets(&target, request->target);
    set_text(out, "target", buffer_text(&target));
    buffer_free(&target);
    json_object_set_new(out, "key", json_sprintf(KEY_FORMAT, KEY_ARGS(key)));
    set_words(out, "key_headers", &request->route->key_headers);
    set_words(out, "key_cookies", &request->route->key_cookies);
    if (vary.size)
        set_text(out, "vary", vary);
    if (credential.size)
        set_text(out, "credential", credential);
}

static Reason find_bypass(const CacheRequest *request) {
    if (!request->route->upstream)
        return REASON_NO_ROUTE;
    return request->bypass ? request->bypass : cache_request_examine(request);
}

/* `verdict` is NULL unless the request was judged. */
static json_t *explain(const Proxy *proxy, const CacheRequest *request,
                       const AuthVerdict *verdict) {
    const Route *route = request->route;
    json_t *out =
        json_pack("{s:s, s:s?, s:b}", "route", route->section.name.at, "upstream",
                  route->upstream ? route->upstream->section.name.at : NULL, "stored", false);
    Reason bypass =
        verdict && verdict->result != AUTH_PASSED ? verdict->reason : find_bypass(request);
    if (verdict) {
        set_text(out, "auth", route->auth->section.name);
        set_text(out, "auth_verdict", bypass ? TEXT("failed") : TEXT("passed"));
        set_words(out, "share_by", &route->share_by);
    }
    if (bypass) {
        set_reason(out, bypass);
        if (cache_request_is_write(request, bypass))
            set_words(out, "on_write_purge", &route->on_write_purge);
        return out;
    }
    Field fields[FIELDS_MAX];
    CacheRequest view;
    if (verdict) {
        /* The auth thread may still be letting go of the request, so its count is not read. */
        memcpy(&view, request, offsetof(CacheRequest, holders));
        view.holders = 0;
        view.http.fields.items =
            memcpy(fields, view.http.fields.items, view.http.fields.count * sizeof(Field));
        cache_request_admit(&view, verdict->identity, verdict->until);
        cache_request_make_key(&view);
        request = &view;
    }
    Time now = clock_now();
    epoch_enter();
    Lookup lookup = cache_lookup(proxy->cache, request, now, proxy->recheck_within);
    describe_key(out, proxy->cache, request, lookup.key);
    json_object_set_new(out, "stored", json_boolean(lookup.entry));
    if (lookup.entry)
        describe_entry(out, request, &lookup, now);
    else
        describe_absence(out, proxy->cache, &lookup, now);
    epoch_leave();
    return out;
}

static void on_judged(void *owner) {
    AdminCall *call = owner;
    AuthVerdict verdict = auth_finish(call->wait);
    call_send_json(call, 200, explain(call->admin->proxy, call->request, &verdict));
}

static void judge_and_explain(AdminCall *call) {
    CacheRequest *request = call->request;
    bool is_judged = !find_bypass(request) && cache_request_needs_admission(request);
    AuthVerdict verdict = is_judged ? auth_judge(request, clock_now()) : (AuthVerdict){0};
    task_init(&call->judged, call->admin->loopback.loop, on_judged, call);
    if (verdict.result != AUTH_PENDING)
        call_send_json(call, 200,
                       explain(call->admin->proxy, request, is_judged ? &verdict : NULL));
    else if (!(call->wait = auth_await(request, &call->judged)))
        call_refuse(call, 503, "out of memory");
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
    const json_t *body = json_object_get(call->json, "body");
    Text method = json_object_get(call->json, "method") ? call_text(call, "method")
                  : body                                ? TEXT("POST")
                                                        : TEXT("GET");
    if (!has_headers)
        call_refuse(call, 400, "headers must be an array of \"Name: value\"");
    else if (!text_is_token(method) || (body && !json_is_string(body)))
        call_refuse(call, 400, "method must be a word such as POST, and body a string");
    else if (!(call->request =
                   cache_request_for_call(call->admin->config, method, buffer_text(&url), TEXT(""),
                                          buffer_text(&block), json_text(body))))
        call_refuse(call, 400, "url must be a path such as /a?b=1, or a whole URL");
    else
        judge_and_explain(call);
    buffer_free(&url);
    buffer_free(&block);
}
