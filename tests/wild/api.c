#include "wild/api.h"

#include <openssl/hmac.h>

#define SECRET "a-secret-of-more-than-thirty-two-bytes"

const Resource wild_resources[URL_COUNT] = {
    {"/api/items/a", "/api/items/%61", "/api/items/a", "item-a"},
    {"/api/cards/a", "/api/cards/%61", "/api/cards/", "item-a"},
    {"/api/list?page=1", "/api/%6cist?page=1", "/api/list", "list"},
    {"/api/items/a/stock", "/api/items/%61/stock", "/api/items/", "stock"},
    {"/api/items/b", "/api/items/%62", "/api/items/b", "item-b"},
    {"/api/list?page=2", "/api/%6Cist?page=2", "/api/list?page=2", "list"},
    {"/api/cards/b", "/api/cards/%62", "/api/", "item-b"},
};

const char *const wild_trait_names[TRAIT_COUNT] = {"Authorization",   "Cookie", "X-User-Id",
                                                   "Accept-Language", "Origin", "Range"};

static const char *texts[TRAIT_COUNT][TOKEN_COUNT] = {
    [TRAIT_COOKIE] = {"", "session=1", "session=2"},
    [TRAIT_USER] = {"", "1", "2"},
    [TRAIT_LANGUAGE] = {"", "en", "fr"},
    [TRAIT_SITE] = {"", "https://one.example", "https://two.example"},
    [TRAIT_ROWS] = {"", "items=0-9", "items=10-19"}};
static Time expiry;

static char *base64url(const void *bytes, size_t size) {
    char *text = scratch(size * 2 + 4);
    EVP_EncodeBlock((unsigned char *)text, bytes, (int)size);
    text[strcspn(text, "=")] = '\0';
    for (char *at = text; (at = strpbrk(at, "+/"));)
        *at = *at == '+' ? '-' : '_';
    return text;
}

static char *sign_token(int token, Time expires) {
    static const char head[] = "{\"alg\":\"HS256\",\"typ\":\"JWT\"}";
    const char *key = token == TOKEN_FORGED ? "not-" SECRET : SECRET;
    int tenant = wild_tenant_of(token);
    char *claims =
        format("{\"iss\":\"wild\",\"aud\":\"api\",\"sub\":\"%d\",%s\"exp\":%lld}",
               token == TOKEN_FORGED || token == TOKEN_EXPIRED ? 1 : token,
               tenant ? format("\"tenant\":%d,", tenant) : "", (long long)(expires / SECOND));
    char *text = format("%s.%s", base64url(head, strlen(head)), base64url(claims, strlen(claims)));
    unsigned char mac[32];
    HMAC(EVP_sha256(), key, (int)strlen(key), (unsigned char *)text, strlen(text), mac, NULL);
    return format("Bearer %s.%s", text, base64url(mac, sizeof mac));
}

void wild_api_start(const Shape *shape) {
    Time wall = clock_wall();
    Time soon = (wall / SECOND + 1) * SECOND;
    expiry = clock_now() + soon - wall + 50 * MILLISECOND;
    texts[TRAIT_TOKEN][0] = "";
    for (int token = 1; token < TOKEN_COUNT; token++) {
        Time expires = token == TOKEN_EXPIRED ? wall - SECOND : wall + HOUR;
        texts[TRAIT_TOKEN][token] =
            shape->auth == AUTH_BY_JWT ? sign_token(token, token == TOKEN_EXPIRING ? soon : expires)
                                       : format("Bearer user-%d", token);
    }
}

Time wild_token_expiry(void) {
    return expiry;
}

int wild_tenant_of(int token) {
    if (token == TOKEN_WITHOUT_TENANT)
        return 0;
    return token <= GOOD_TOKENS ? (token + 1) / 2 : 1;
}

const char *wild_trait_text(Trait trait, int value) {
    return texts[trait][value];
}

int wild_trait_value(Trait trait, const char *text) {
    for (int value = 0; value < TOKEN_COUNT && texts[trait][value]; value++)
        if (strcmp(text, texts[trait][value]) == 0)
            return value;
    return trait == TRAIT_ROWS ? 0 : -1;
}

static char *route_settings(const Shape *shape) {
    static const char *const sharers[][3] = {
        [AUTH_BY_JWT] = {"all", "tenant", "sub"}, [AUTH_BY_CHECK] = {"all", "X-Tenant", "X-Sub"}};
    return format("%s%s%s%s%s%s%s", shape->obeys_clients ? "allow_client_no_cache = on\n" : "",
                  shape->has_ttl ? "ttl = 10m\nnot_found_ttl = 10m\n" : "",
                  shape->has_stale_window ? "stale_while_revalidate = 10m\n" : "",
                  shape->keys_on_token ? "key_headers = Authorization\n" : "",
                  shape->strips_cookies ? "strip_set_cookie = on\n" : "",
                  shape->leaves_codings ? "compress = off\n" : "",
                  shape->auth
                      ? format("auth = api\nshare_by = %s\n", sharers[shape->auth][shape->share_by])
                      : "");
}

/* With patterns, the routes give the tags that the origin otherwise sends. */
static char *routes(const Shape *shape) {
    static const char *const tagged[][2] = {{"/api/items/{id}", "item-{id}"},
                                            {"/api/cards/{id}", "item-{id}"},
                                            {"/api/items/{id}/stock", "stock"},
                                            {"/api/list", "list"}};
    if (!shape->has_patterns)
        return format("[route /api/]\n%s", route_settings(shape));
    char *text = format("[route PUT,POST,DELETE /api/items/{id}]\n"
                        "on_write_purge = /api/list?*, /api/items/{id}/stock, item-{id}\n");
    for (size_t i = 0; i < COUNT(tagged); i++)
        text = format("%s[route GET %s]\ntags = %s\n%s", text, tagged[i][0], tagged[i][1],
                      route_settings(shape));
    return text;
}

char *wild_conf(const Shape *shape, int origin_port) {
    static const char *const auths[] = {
        "", "[auth api]\nsecret = " SECRET "\nissuer = wild\naudience = api\n",
        "[auth api]\ncheck_url = http://127.0.0.1:%d/whoami\n"};
    return format("%s%s%s%s", routes(shape), format(auths[shape->auth], origin_port),
                  shape->has_small_objects ? "[cache]\nmax_object = 64KB\n" : "",
                  shape->has_tls ? "[upstream default]\nca_file = ../origin.pem\n" : "");
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_changed(const Shape *shape, const Step *step, const Resource *other) {
    const Resource *named = &wild_resources[step->url];
    bool shares_tag = strcmp(named->tag, other->tag) == 0;
    if (step->kind == STEP_PURGE)
        return other == named || step->reach == BY_EVERYTHING ||
               (step->reach == BY_TAG && shares_tag) ||
               (step->reach == BY_PREFIX && starts_with(other->target, named->prefix));
    bool is_item = starts_with(named->target, "/api/items/") && starts_with(named->tag, "item-");
    return other == named || (shape->has_patterns && is_item &&
                              (shares_tag || starts_with(other->target, "/api/list?") ||
                               starts_with(other->target, named->target)));
}

unsigned wild_urls_changed(const Shape *shape, const Step *step) {
    unsigned urls = 0;
    for (int url = 0; url < URL_COUNT; url++)
        urls |= is_changed(shape, step, &wild_resources[url]) ? BIT(url) : 0;
    return urls;
}

char *wild_purge_json(const Step *step) {
    static const char *const forms[] = {"\"urls\": [\"%s\"]", "\"tags\": [\"%s\"]",
                                        "\"prefixes\": [\"%s\"]", "\"all\": true%s"};
    const Resource *named = &wild_resources[step->url];
    const char *names[] = {step->is_oddly_spelt ? named->odd_spelling : named->target, named->tag,
                           named->prefix, ""};
    return format("{%s%s}", format(forms[step->reach], names[step->reach]),
                  step->is_soft ? ", \"soft\": true" : "");
}
