#include "observe/vocabulary.h"

#include "http/fields.h"
#include "http/target.h"

/* The first of `words` that is `name`, or that ends in '_' and starts it. */
static Text find_family(Text name, const char *words) {
    for (Text rest = text_of(words); rest.size;) {
        Text word = text_cut(&rest, ' ');
        if (name_is_prefix(word) ? text_starts(name, word) : text_equal(name, word))
            return word;
    }
    return TEXT("");
}

static bool has_any_part(Text name, const char *parts) {
    for (Text rest = text_of(parts); rest.size;)
        if (text_contains_like(name, text_cut(&rest, ' ')))
            return true;
    return false;
}

Text parameter_tracking_family(Text name) {
    return find_family(name, "utm_ fbclid gclid msclkid mc_cid mc_eid _ga _ cachebust");
}

Text cookie_tracking_family(Text name) {
    return find_family(name, "_ga _ga_ _gid _gat _gat_ _gcl_ _fbp _fbc _pk_ _uetsid _uetvid _clck "
                             "_clsk _hjid _hjSession_ _hjSessionUser_");
}

bool parameter_is_paging(Text name) {
    return has_any_part(name, "page limit offset cursor sort");
}

ParameterKind parameter_kind(Text name) {
    if (parameter_tracking_family(name).size)
        return PARAMETER_TRACKING;
    /* In a conf, these two would mean more than themselves. */
    if (name_is_prefix(name) || text_like(name, TEXT("off")))
        return PARAMETER_NEEDED;
    BUFFER_ON_STACK(query, 128);
    buffer_format(&query, "?%.*s=x", TEXT_ARGS(text_first(name, 100)));
    return name.size < 2 || query_find_credential(buffer_text(&query)).size ||
                   parameter_is_paging(name) ||
                   has_any_part(name, "key token auth session jwt secret sig pass pwd cred code id "
                                      "user size start end after before since until from query "
                                      "search filter order")
               ? PARAMETER_NEEDED
               : PARAMETER_UNKNOWN;
}

static bool is_incidental(Text name) {
    return text_like_any(name, "date age expires etag last-modified vary via connection keep-alive "
                               "content-length content-encoding transfer-encoding accept-ranges "
                               "set-cookie server cf-ray x-served-by") ||
           has_any_part(name, "cache access-control- request-id requestid correlation trace timing "
                              "runtime response-time request-time service-time process-time "
                              "duration latency ratelimit rate-limit");
}

HeaderKind header_kind(Text name) {
    if (is_incidental(name))
        return HEADER_INCIDENTAL;
    return field_id(name) != FIELD_OTHER || text_starts_like(name, TEXT("sec-")) ||
                   text_starts_like(name, TEXT("cf-")) ||
                   text_like_any(name, "dnt priority baggage upgrade-insecure-requests")
               ? HEADER_STANDARD
               : HEADER_CUSTOM;
}

bool word_is_personal(Text word) {
    Text rest = word;
    return text_like_any(word, "me my mine self current own") ||
           text_like_any(text_cut(&rest, text_has(word, '_') ? '_' : '-'), "my current");
}

bool word_is_reserved(Text word) {
    return word_is_personal(word) ||
           text_like_any(word, "search new admin feed cart profile account settings");
}

bool word_is_api_root(Text word) {
    return text_like_any(word, "api rest wp-json") ||
           (word.size > 1 && char_lower(word.at[0]) == 'v' && char_is_digit(word.at[1]));
}

bool word_names_people(Text word) {
    return has_any_part(word, "user account member customer profile people person employee");
}

bool word_needs_origin(Text word) {
    return text_like_any(word, "health healthz healthcheck ready readyz readiness livez liveness "
                               "ping heartbeat login logout signin signout track pixel beacon "
                               "click unsubscribe verify confirm token csrf nonce");
}

bool claim_suggests_authority(Text name) {
    return has_any_part(name, "role scope scp group perm admin tenant");
}
