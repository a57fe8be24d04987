#include "http/names.h"

/* Each list is of words in lower case, separated by spaces. */

/* These count anywhere in a name, as in X-Goog-Authenticated-User-Email or SSL_CLIENT_S_DN. */
static const char credential_parts[] =
    "auth token key session jwt secret passw passcode credential signature hmac bearer ticket dpop "
    "cert mtls spiffe oidc saml shib assertion claim principal identity subject user login email "
    "member account customer consumer subscri tenant organization organisation orgid workspace "
    "company merchant partner employee role group scope permission entitlement impersonat behalf "
    "clientid licen hasura cookie openid realm wsse appcheck privilege callerid mailbox msisdn "
    "cognito fiware";

/* These are too short or too common for that, and count only between dashes. */
static const char credential_words[] =
    "sub uid sid upn eppn sig otp totp org team project owner actor caller sudo remote ssl tls dn "
    "iap client-id client-verify client-cn client-san act-as acting-as run-as cf-access app-id "
    "appid application-id creds pwd sign person-id profile-id guest-id cart-id business-id shop-id "
    "shop-domain store-id namespace accept-profile sso pin pass admin acl grants orgs teams "
    "access-code client-fingerprint client-serial client-sha1 amzn-request-context stripe-context "
    "init-data api-id seller-id vendor-id patient-id player-id staff-id device-id site-id "
    "installation-id";

static const char harmless_starts[] =
    "sec-websocket-key surrogate-key "
    "cloudfront-viewer-tls x-ssl-cipher x-ssl-protocol x-amzn-tls- x-arr-ssl fastly-ssl";
static const char harmless_ends[] = "user-agent useragent authority";

static const char analytics_parts[] = "analytics amplitude mixpanel posthog segment heap hotjar "
                                      "fullstory logrocket datadog dynatrace newrelic matomo "
                                      "telemetry tracking sentry snowplow";
static const char analytics_words[] = "ga ga4 rum dd nr";

static const char tracing_parts[] = "trace correlation requestid idempoten csrf xsrf antiforgery "
                                    "requestverification";
static const char tracing_words[] =
    "b3 baggage newrelic request-id req-id transaction-id span-id "
    "cf-ray amz-cf-id azure-ref datadog-parent-id request-start postman-token";

/* Not every token: a page's cursor is called one too, and is for all. */
static const char granting_ends[] =
    "authorization authentication-info jwt bearer session session-id sessionid session-key api-key "
    "apikey auth-token authtoken authentication-token authorization-token access-token accesstoken "
    "refresh-token refreshtoken refreshed-token renewed-token new-token id-token jwt-token "
    "session-token sessiontoken security-token user-token api-token cart-token subject-token";

/* These are of query parameters. */
static const char secret_ends[] =
    "key token auth session jwt secret password signature sig sid sessionid session_id "
    "authorization passwd pwd credential hmac _sign";

typedef struct Item {
    Text text;
    bool is_word;
    const struct Item *next;
} Item;

/* A pair of lists, by each item's first two letters, since every header is looked for in them. */
typedef struct {
    const Item *slots[32][32];
} Index;

static Index credential_index, tracing_index;
static Index secret_index; /* by the last two letters */

#define SLOT(index, at) ((index)->slots[(at)[0] & 31][(at)[1] & 31])

static Item *index_list(Index *index, const char *list, bool is_word, Item *item) {
    for (Text rest = text_of(list); rest.size; item++) {
        Text text = text_cut(&rest, ' ');
        const char *letters = index == &secret_index ? text.at + text.size - 2 : text.at;
        *item = (Item){text, is_word, SLOT(index, letters)};
        SLOT(index, letters) = item;
    }
    return item;
}

__attribute__((constructor)) static void index_lists(void) {
    static Item items[(sizeof credential_parts + sizeof credential_words + sizeof tracing_parts +
                       sizeof tracing_words + sizeof secret_ends) /
                      3];
    Item *item = index_list(&credential_index, credential_parts, false, items);
    item = index_list(&credential_index, credential_words, true, item);
    item = index_list(&tracing_index, tracing_parts, false, item);
    item = index_list(&tracing_index, tracing_words, true, item);
    index_list(&secret_index, secret_ends, false, item);
}

static bool is_dash_or_end(Text name, size_t at) {
    return at >= name.size || !(char_is_letter(name.at[at]) || char_is_digit(name.at[at]));
}

static bool has_part_at(Text name, size_t at, Text part) {
    return text_like_name(text_first(text_after(name, at), part.size), part);
}

static bool has_word_at(Text name, size_t at, Text word) {
    return (!at || is_dash_or_end(name, at - 1)) && is_dash_or_end(name, at + word.size) &&
           has_part_at(name, at, word);
}

static bool has_start_at(Text name, size_t at, Text start) {
    return !at && has_part_at(name, at, start);
}

static bool has_end_at(Text name, size_t at, Text end) {
    return at + end.size == name.size && has_part_at(name, at, end);
}

static bool has_any(Text name, const char *list, bool (*has_at)(Text, size_t, Text)) {
    for (Text rest = text_of(list); rest.size;) {
        Text item = text_cut(&rest, ' ');
        for (size_t at = 0; at + item.size <= name.size; at++)
            if (char_lower(name.at[at]) == item.at[0] && has_at(name, at, item))
                return true;
    }
    return false;
}

static bool has_item(Text name, const Index *index) {
    for (size_t at = 0; at + 2 <= name.size; at++)
        for (const Item *item = SLOT(index, name.at + at); item; item = item->next)
            if ((item->is_word ? has_word_at : has_part_at)(name, at, item->text))
                return true;
    return false;
}

/* An analytics service's own API key is a credential like any other. */
static bool is_analytics_session(Text name) {
    return text_contains_like(name, TEXT("session")) &&
           !has_any(name, "auth key token secret", has_part_at) &&
           (has_any(name, analytics_parts, has_part_at) ||
            has_any(name, analytics_words, has_word_at));
}

bool header_is_per_request(Text name) {
    return has_item(name, &tracing_index)
               ? !has_any(name, "auth session secret user tenant api-key apikey", has_part_at)
               : is_analytics_session(name);
}

static bool names_credential(Text name) {
    if (text_starts_like(name, TEXT("sec-ch-")) || text_starts_like(name, TEXT("sec-fetch-")))
        return false;
    if (text_like(name, TEXT("authorization")))
        return true;
    return has_item(name, &credential_index) && !has_any(name, harmless_starts, has_start_at) &&
           !has_any(name, harmless_ends, has_end_at) && !header_is_per_request(name);
}

/* Clients send the same few names again and again, so each thread remembers its answers. */
bool header_is_credential(Text name) {
    static _Thread_local struct {
        char name[30];
        uint8_t size;
        bool is_credential;
    } known[256];
    if (name.size < 2 || name.size > sizeof known[0].name)
        return names_credential(name);
    const unsigned char *end = (const unsigned char *)name.at + name.size;
    size_t slot = (name.size * 101 + (size_t)end[-2] * 23 + end[-1] +
                   (size_t)(unsigned char)name.at[name.size / 2] * 53) %
                  COUNT(known);
    if (!text_equal(name, (Text){known[slot].name, known[slot].size})) {
        memcpy(known[slot].name, name.at, name.size);
        known[slot].size = (uint8_t)name.size;
        known[slot].is_credential = names_credential(name);
    }
    return known[slot].is_credential;
}

bool header_grants_credential(Text name) {
    return has_item(name, &credential_index) && (text_like_any(name, "token x-token x-auth") ||
                                                 has_any(name, granting_ends, has_end_at));
}

bool parameter_may_be_secret(Text name) {
    if (name.size < 2)
        return false;
    for (const Item *item = SLOT(&secret_index, name.at + name.size - 2); item; item = item->next)
        if (name.size >= item->text.size &&
            has_part_at(name, name.size - item->text.size, item->text))
            return true;
    /* As an ending, this one would take in "design". */
    return text_like(name, TEXT("sign"));
}

bool parameter_is_credential(Text name) {
    return parameter_may_be_secret(name) &&
           !has_any(name, "page pagination next prev cursor continu sync skip start sort partition",
                    has_start_at);
}
