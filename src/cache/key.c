#include "cache/key.h"

#include "graphql/operation.h"
#include "http/names.h"

static bool is_credential(const CacheConfig *cache, Text name, FieldId id) {
    if (words_match_header(&cache->credential_headers, name))
        return true;
    bool is_unknown = id == FIELD_OTHER || id == FIELD_FORWARDING;
    return (id == FIELD_COOKIE || (is_unknown && header_is_credential(name))) &&
           !words_match_header(&cache->not_credential_headers, name);
}

bool config_names_credential(const Config *config, Text name) {
    return is_credential(&config->cache, name, field_id(name));
}

static bool is_keyed_cookie(const Route *route, Text cookie) {
    return words_match(&route->key_cookies, cookie_name(cookie));
}

/* What a trusted proxy says of the host, scheme and so on shapes the answer, so it is keyed. */
static bool is_keyed_whole(const Route *route, const Field *field) {
    return field->id == FIELD_FORWARDING || words_match_header(&route->key_headers, field->name);
}

static bool is_checked_header(const CacheRequest *request, Text name) {
    const AuthConfig *auth = request->route->auth;
    return request->is_admitted && auth && words_match_header(&auth->credential_headers, name);
}

static bool is_checked_cookie(const CacheRequest *request, Text cookie) {
    return request->is_admitted &&
           words_match(&request->route->auth->credential_cookies, cookie_name(cookie));
}

bool cache_request_keys_header(const CacheRequest *request, const Field *field) {
    return is_keyed_whole(request->route, field) || is_checked_header(request, field->name);
}

bool cache_request_keys_cookie(const CacheRequest *request, Text cookie) {
    return is_keyed_cookie(request->route, cookie) || is_checked_cookie(request, cookie);
}

static Text first_cookie(const CacheRequest *request, Text rest, bool is_keyed) {
    for (Text cookie; route_next_cookie(request->route, &rest, &cookie);)
        if (cache_request_keys_cookie(request, cookie) == is_keyed)
            return cookie;
    return TEXT("");
}

void cache_request_mark_credentials(CacheRequest *request) {
    const Route *route = request->route;
    request->has_credentials = request->is_admitted || request->has_url_secret;
    request->has_unkeyed_credentials = request->has_keyed_cookies = false;
    FIELDS_EACH (field, &request->http.fields) {
        bool is_cookie = field->id == FIELD_COOKIE;
        field->is_credential = false;
        if (is_cookie && (route->key_cookies.count || route->key_headers.count || route->auth))
            request->has_keyed_cookies |= cache_request_keys_header(request, field) ||
                                          first_cookie(request, field->value, true).size;
        if (!is_credential(&route->config->cache, field->name, field->id))
            continue;
        field->is_credential = !cache_request_keys_header(request, field) &&
                               (!is_cookie || first_cookie(request, field->value, false).size);
        request->has_credentials = true;
        request->has_unkeyed_credentials |= field->is_credential;
    }
}

static const Field *find_personal_field(const CacheRequest *request, Text vary) {
    if (request->has_unkeyed_credentials)
        FIELDS_EACH (field, &request->http.fields)
            if (field->is_credential && !list_has_item(vary, field->name))
                return field;
    return NULL;
}

bool cache_request_is_personal(const CacheRequest *request, Text vary) {
    return find_personal_field(request, vary) != NULL;
}

Text cache_request_credential_name(const CacheRequest *request, Text vary) {
    const Field *field = find_personal_field(request, vary);
    if (!field || field->id != FIELD_COOKIE)
        return field ? field->name : TEXT("");
    /* A cookie without a name is all value. */
    Text cookie = first_cookie(request, field->value, false);
    return text_has(cookie, '=') && text_is_token(cookie_name(cookie)) ? cookie_name(cookie)
                                                                       : field->name;
}

static void add_lower(Digest *digest, Text text) {
    digest_add_number(digest, text.size);
    for (char block[64]; text.size; text = text_after(text, sizeof block)) {
        size_t size = MIN(text.size, sizeof block);
        for (size_t i = 0; i < size; i++)
            block[i] = char_lower(text.at[i]);
        digest_add_raw(digest, (Text){block, size});
    }
}

/* Forwarded also names the client, which must not split the key. */
static void add_forwarded(Digest *digest, Text value) {
    for (Text element; list_next_item(&value, &element);) {
        bool is_quoted = text_has(element, '\\');
        while (element.size) {
            Text pair = text_trim(text_cut(&element, ';'));
            if (pair.size && (is_quoted || !(text_starts_like(pair, TEXT("for=")) ||
                                             text_starts_like(pair, TEXT("by=")))))
                digest_add(digest, pair);
        }
    }
}

/* Each field adds its name, some values that are never empty, and an empty part to end them. */
static void add_keyed_field(Digest *digest, const Route *route, const Field *field,
                            FieldSet whole) {
    Text rest = field->value;
    if (is_keyed_whole(route, field) || field_is_in(field, whole)) {
        add_lower(digest, field->name);
        if (rest.size && field->id != FIELD_COOKIE)
            digest_add(digest, rest);
        for (Text cookie; field->id == FIELD_COOKIE && route_next_cookie(route, &rest, &cookie);)
            digest_add(digest, cookie);
        digest_add(digest, TEXT(""));
    } else if (field->id == FIELD_FORWARDED) {
        digest_add(digest, TEXT("forwarded"));
        add_forwarded(digest, rest);
        digest_add(digest, TEXT(""));
    } else if (field->id == FIELD_COOKIE && route->key_cookies.count) {
        for (Text cookie; route_next_cookie(route, &rest, &cookie);) {
            if (!is_keyed_cookie(route, cookie))
                continue;
            digest_add(digest, TEXT("cookie"));
            digest_add(digest, cookie);
            digest_add(digest, TEXT(""));
        }
    }
}

/* Origins echo Origin in Access-Control-Allow-Origin, and many send no Vary for it, or only to
 * requests that had one. That cannot matter where the route replaces the header. */
static FieldSet cors_fields(const CacheRequest *request) {
    const Route *route = request->route;
    Text allow = TEXT("access-control-allow-origin");
    if (!fields_have(&request->http.fields, FIELD_ORIGIN))
        return 0;
    if (request_is(&request->http, "OPTIONS"))
        return FIELD_BIT(ORIGIN) | FIELD_BIT(PREFLIGHT);
    return words_match_header(&route->set_response_header, allow) ||
                   words_match_header(&route->remove_response_headers, allow)
               ? 0
               : FIELD_BIT(ORIGIN);
}

/* Clients order their headers as they like, so they are sorted by name. Lines of one name stay in
 * order. */
static void add_keyed_fields(Digest *digest, const CacheRequest *request, FieldSet of_body) {
    const Route *route = request->route;
    const Fields *fields = &request->http.fields;
    const Field *sorted[FIELDS_MAX];
    size_t count = 0;
    FieldSet whole = of_body | cors_fields(request);
    FieldSet candidates = FIELD_BIT(FORWARDED) | FIELD_BIT(FORWARDING) | whole |
                          (route->key_cookies.count ? FIELD_BIT(COOKIE) : 0);
    if (!route->key_headers.count && !(fields->present & candidates))
        return;
    FIELDS_EACH (field, fields) {
        if (!field_is_in(field, candidates) && !is_keyed_whole(route, field))
            continue;
        size_t place = count++;
        for (; place && text_compare_like(sorted[place - 1]->name, field->name) > 0; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = field;
    }
    for (size_t i = 0; i < count; i++)
        add_keyed_field(digest, route, sorted[i], whole);
}

/* The X-Forwarded-For that the origin gets ends with it. */
static void add_peer(Digest *digest, const CacheRequest *request) {
    digest_add(digest, (Text){(const char *)&request->http.peer, sizeof(Ip)});
}

enum {
    KEY_OF_REQUEST,
    KEY_OF_VARIANT,
    KEY_OF_LANGUAGE,
    KEY_OF_ADMITTED,
    KEY_OF_URL_SECRET,
    KEY_OF_GRAPHQL
};

void cache_request_make_key(CacheRequest *request) {
    const Request *http = &request->http;
    bool has_body = !request_is(http, "GET") && !request_is(http, "HEAD");
    Digest digest;
    digest_start(&digest);
    digest_add_key(&digest, request->route->policy);
    Key meaning;
    bool is_graphql = has_body && graphql_digest(http, &meaning);
    if (is_graphql)
        digest_add_number(&digest, KEY_OF_GRAPHQL);
    /* An entry that names its URL with the secret in clear is out of a purge's reach, so it must
     * not be found. */
    digest_add_number(&digest, request->is_admitted      ? KEY_OF_ADMITTED
                               : request->has_url_secret ? KEY_OF_URL_SECRET
                                                         : KEY_OF_REQUEST);
    if (request->is_admitted)
        digest_add_key(&digest, request->identity);
    digest_add(&digest, request->target);
    digest_add(&digest, has_body ? http->method : TEXT(""));
    if (is_graphql)
        digest_add_key(&digest, meaning);
    else if (has_body)
        digest_add(&digest, http->body);
    if (request->route->pass_host) {
        add_lower(&digest, http->host);
        digest_add_number(&digest, http->secure);
    }
    if (words_match_header(&request->route->key_headers, TEXT("x-forwarded-for")))
        add_peer(&digest, request);
    /* GraphQL servers choose their response's type by Accept, and send no Vary. */
    add_keyed_fields(&digest, request,
                     (has_body ? FIELD_BIT(CONTENT_TYPE) : 0) |
                         (is_graphql ? FIELD_BIT(ACCEPT) : 0));
    request->key = digest_finish(&digest);
}

/* RFC 9111 4.1: lines may be joined, and the space around commas ignored. A value that identifies
 * someone, or is no list, is taken as it is. */
static void add_varied_value(Digest *digest, const CacheRequest *request, const Field *field) {
    Text rest = field->value;
    Text item;
    if (field->id == FIELD_COOKIE) {
        while (route_next_cookie(request->route, &rest, &item))
            if (!is_checked_cookie(request, item))
                digest_add(digest, item);
    } else if (field->is_credential ||
               field_is_in(field, FIELD_BIT(USER_AGENT) | FIELD_BIT(REFERER))) {
        digest_add(digest, TEXT("\n"));
        if (rest.size)
            digest_add(digest, rest);
    } else {
        bool ignores_case =
            field_is_in(field, FIELD_BIT(ACCEPT_LANGUAGE) | FIELD_BIT(ACCEPT_ENCODING));
        while (list_next_item(&rest, &item))
            (ignores_case ? add_lower : digest_add)(digest, item);
    }
}

static void add_varied_field(Digest *digest, const CacheRequest *request, Text name) {
    /* The origin is told of these two in our words, not the client's. */
    if (request->route->compress && text_equal(name, TEXT("accept-encoding"))) {
        digest_add_number(digest, request->accepts_gzip);
        return;
    }
    /* share_by has said which part of this credential matters, and that is in the key. */
    if (is_checked_header(request, name))
        return;
    if (text_equal(name, TEXT("x-forwarded-for")))
        add_peer(digest, request);
    bool is_present = false;
    FIELDS_EACH (field, &request->http.fields) {
        if (!text_like_name(field->name, name))
            continue;
        is_present = true;
        /* X_Lang is X-Lang to some origins and not to others, so it matches neither. */
        if (!text_like(field->name, name))
            digest_add(digest, TEXT("\r"));
        add_varied_value(digest, request, field);
    }
    digest_add(digest, TEXT(""));
    /* Nor does it matter whether a checked credential came in a cookie. */
    digest_add_number(digest,
                      is_present || (request->is_admitted && text_equal(name, TEXT("cookie"))));
}

static Key key_of_variant(const CacheRequest *request, Text vary, Text language) {
    Digest digest;
    digest_start(&digest);
    digest_add_key(&digest, request->key);
    digest_add_number(&digest, language.size ? KEY_OF_LANGUAGE : KEY_OF_VARIANT);
    digest_add(&digest, vary);
    while (vary.size) {
        Text name = text_cut(&vary, ',');
        if (language.size && text_equal(name, TEXT("accept-language")))
            add_lower(&digest, language);
        else
            add_varied_field(&digest, request, name);
    }
    return digest_finish(&digest);
}

Key cache_request_variant_key(const CacheRequest *request, Text vary) {
    return vary.size ? key_of_variant(request, vary, TEXT("")) : request->key;
}

Key cache_request_language_key(const CacheRequest *request, Text vary, Text language) {
    return key_of_variant(request, vary, language);
}

bool vary_add_names(Buffer *vary, const Fields *response, bool ignore_encoding) {
    FIELDS_EACH (field, response) {
        Text rest = field->id == FIELD_VARY ? field->value : TEXT("");
        for (Text name; list_next_item(&rest, &name);) {
            if (text_has(name, '*') || !text_is_token(name) ||
                vary->size + name.size >= VARY_SIZE_MAX)
                return false;
            if (list_has_item(buffer_text(vary), name) ||
                (ignore_encoding && text_like(name, TEXT("accept-encoding"))))
                continue;
            if (vary->size)
                buffer_add_char(vary, ',');
            buffer_add_lower(vary, name);
        }
    }
    return !vary->failed;
}
