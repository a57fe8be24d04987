/* [auth]: its settings, and the checks between them. */
#include "config/loader.h"

#include <errno.h>

enum { KEY_FILE_SIZE_MAX = 1 << 20 };

#define USUAL_HEADERS "Authorization, X-Api-Key, Api-Key, X-Auth-Token, X-Access-Token"

#define AUTH(...) SETTING(AuthConfig, __VA_ARGS__)
static const Setting auth_settings[] = {
    AUTH(jwks_url, TYPE_TEXT, NULL, "Where the keys that sign tokens are published.",
         .flags = QUERY_IS_SECRET),
    AUTH(jwks_refresh, TYPE_DURATION, "5m", "How often those keys are fetched.",
         .least = 100 * MILLISECOND, .most = DAY / 2),
    AUTH(key_file, TYPE_PATH, NULL,
         "A file with those keys: public keys or certificates in PEM, a JWK, or a JWK set."),
    AUTH(secret, TYPE_TEXT, NULL, "The shared secret of HMAC tokens, of 32 bytes or more.",
         .flags = IS_SECRET),
    AUTH(algorithm, TYPE_TEXT, NULL,
         "The algorithm of keys that name none. Without it, RSA keys are for `RS256` and secrets "
         "for `HS256`."),
    AUTH(issuer, TYPE_TEXT, NULL, "What a token's `iss` must be."),
    AUTH(audience, TYPE_LIST, NULL,
         "A token's `aud` must include one of these. Without it, a token must have no `aud`."),
    AUTH(require, TYPE_LIST, NULL,
         "Claims, or headers of the check's response, that must be there: `NAME` or `NAME=VALUE`."),
    AUTH(check_url, TYPE_TEXT, NULL, "A URL that gets the request's credential. A 2xx admits.",
         .flags = QUERY_IS_SECRET),
    AUTH(check_ttl, TYPE_DURATION, "30s", "How long its verdict is remembered.",
         .least = 100 * MILLISECOND, .most = DAY),
    AUTH(check_per_url, TYPE_SWITCH, "off",
         "Tells the check the request's method, host and URL, and keeps its verdict for those "
         "alone."),
    AUTH(credential_headers, TYPE_NAMES, NULL,
         "Headers that carry the credential: usually `Authorization`. See [the "
         "defaults](../auth.md#where-the-credential-is)."),
    AUTH(credential_cookies, TYPE_LIST, NULL, "Cookies that carry the credential."),
    AUTH(timeout, TYPE_DURATION, "5s", "The deadline of a check, or of a fetch of keys.",
         .least = MILLISECOND, .most = MINUTE),
    AUTH(ca_file, TYPE_PATH, NULL, "A private CA for `jwks_url` or `check_url`."),
    AUTH(max_verdicts, TYPE_COUNT, "100000",
         "Verdicts that are remembered: one for each credential and each different `share_by`. "
         "Each takes 72 bytes.",
         .least = 64, .most = 10000000),
};

const SectionInfo auth_section = {"auth", "NAME", 0, auth_settings, COUNT(auth_settings)};

static void add_words(Digest *digest, const Words *words) {
    digest_add_number(digest, words->count);
    for (size_t i = 0; i < words->count; i++)
        digest_add(digest, words->items[i]);
}

/* A key file counts by its content, since its path may differ between hosts. */
static Key identity_of(const AuthConfig *auth) {
    const Text parts[] = {auth->jwks_url,  auth->key_text, auth->secret,
                          auth->algorithm, auth->issuer,   auth->check_url};
    Digest digest;
    digest_start(&digest);
    for (size_t i = 0; i < COUNT(parts); i++)
        digest_add(&digest, parts[i]);
    add_words(&digest, &auth->audience);
    add_words(&digest, &auth->require);
    add_words(&digest, &auth->credential_headers);
    add_words(&digest, &auth->credential_cookies);
    digest_add_number(&digest, auth->check_per_url);
    digest_add_number(&digest, auth->takes_several);
    return digest_finish(&digest);
}

static void read_key_file(Loader *loader, AuthConfig *auth) {
    Buffer keys = {0};
    loader_point_at(loader, SECTION_AUTH, &auth->section, "key_file");
    if (!buffer_add_file(&keys, auth->key_file.at, KEY_FILE_SIZE_MAX))
        loader_error(loader, "key_file: cannot read %s: %s", auth->key_file.at, strerror(errno));
    auth->key_text = loader_take(loader, &keys);
}

static void check_url_of(Loader *loader, const AuthConfig *auth, const char *name, Text url) {
    Text rest = url;
    Text scheme = text_cut(&rest, ':');
    bool has_slashes = text_starts(rest, TEXT("//"));
    rest = text_after(rest, 2);
    rest = text_cut(&rest, '?');
    Text authority = text_cut(&rest, '/');
    Text host;
    int port;
    loader_point_at(loader, SECTION_AUTH, &auth->section, name);
    if (url.size &&
        (!has_slashes || !text_like_any(scheme, "http https") || text_has(url, ' ') ||
         text_has(authority, '@') || !host_split(authority, &host, &port) || !host.size))
        loader_error(loader, "%s must be http:// or https://HOST[:PORT]/PATH, with no password",
                     name);
}

/* A setting that would be ignored could make an operator trust a check that is never made. */
static void refuse_unused(Loader *loader, const AuthConfig *auth, bool is_used, const char *names,
                          const char *needed) {
    for (size_t i = 0; !is_used && i < COUNT(auth_settings); i++) {
        const char *name = auth_settings[i].name;
        loader->line = auth->section.lines[i];
        if (loader->line && text_like_any(text_of(name), names))
            loader_error(loader, "%s has no use without %s", name, needed);
    }
}

static void check_words(Loader *loader, const AuthConfig *auth) {
    loader_point_at(loader, SECTION_AUTH, &auth->section, "algorithm");
    if (auth->algorithm.size &&
        !text_like_any(auth->algorithm, "HS256 HS384 HS512 RS256 RS384 RS512 PS256 PS384 PS512 "
                                        "ES256 ES384 ES512"))
        loader_error(loader, "algorithm must be HS, RS, PS or ES, followed by 256, 384 or 512");
    loader_point_at(loader, SECTION_AUTH, &auth->section, "require");
    for (size_t i = 0; i < auth->require.count; i++)
        if (auth->require.items[i].at[0] == '=' || text_ends(auth->require.items[i], TEXT("=")))
            loader_error(loader,
                         "require takes NAME or NAME=VALUE, with no space around the \"=\"");
    loader_point_at(loader, SECTION_AUTH, &auth->section, "credential_headers");
    if (words_match_header(&auth->credential_headers, TEXT("cookie")))
        loader_error(loader, "credential_headers: name cookies in credential_cookies");
}

/* A token counts only where the origin reads it, so naming its cookie rules out the header. A check
 * reads Authorization as the origin does, so it can always be given that. */
static void choose_carriers(Loader *loader, AuthConfig *auth) {
    bool is_check = auth->check_url.size;
    bool is_named = auth->credential_headers.count || auth->credential_cookies.count;
    auth->takes_several = is_check && is_named;
    if (!auth->credential_headers.count && (is_check || !is_named))
        setting_parse(loader, setting_find(SECTION_AUTH, TEXT("credential_headers")),
                      &auth->section,
                      is_check && !is_named ? TEXT(USUAL_HEADERS) : TEXT("Authorization"));
    if (is_check && !is_named)
        loader_add_word(loader, &auth->credential_cookies, TEXT("*"));
}

void auth_config_finish(Loader *loader, AuthConfig *auth) {
    bool is_check = auth->check_url.size;
    int sources =
        (auth->jwks_url.size > 0) + (auth->key_file.size > 0) + (auth->secret.size > 0) + is_check;
    loader->line = auth->section.line;
    if (sources != 1) {
        loader_error(loader,
                     "[auth %s] needs exactly one of jwks_url, key_file, secret and check_url",
                     auth->section.name.at);
        return;
    }
    check_url_of(loader, auth, "jwks_url", auth->jwks_url);
    check_url_of(loader, auth, "check_url", auth->check_url);
    refuse_unused(loader, auth, !is_check, "algorithm issuer audience",
                  "jwks_url, key_file or secret");
    refuse_unused(loader, auth, is_check || !auth->check_per_url, "check_per_url", "check_url");
    check_words(loader, auth);
    choose_carriers(loader, auth);
    loader_check_readable(loader, SECTION_AUTH, &auth->section, "ca_file", auth->ca_file);
    if (auth->key_file.size)
        read_key_file(loader, auth);
    auth->identity = identity_of(auth);
}
