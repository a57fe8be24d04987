#include "policy/replay.h"

#include "policy/lookup.h"

static bool names_preference(Text name) {
    return text_like_any(name,
                         "lang language locale currency country region theme timezone tz units");
}

/* A refresh leaves out the cookies that are not in the key. */
static bool sends_session(const CacheRequest *request) {
    const Route *route = request->route;
    if (request->is_admitted || words_match_header(&route->key_headers, TEXT("cookie")))
        return request->has_keyed_cookies;
    for (size_t i = 0; request->has_keyed_cookies && i < route->key_cookies.count; i++)
        if (!names_preference(route->key_cookies.items[i]))
            return true;
    return false;
}

bool replay_needs_client(const CacheRequest *request, Text vary) {
    return request_is_signed(request) || request_must_go_as_sent(request) ||
           sends_session(request) ||
           (fields_have(&request->http.fields, FIELD_COOKIE) &&
            list_has_item(vary, TEXT("cookie")));
}
