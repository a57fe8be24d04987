/* [auth]: its settings, and the checks between them. */
#include "config/loader.h"

#include <errno.h>

enum { KEY_FILE_SIZE_MAX = 1 << 20 };

#define AUTH(...) SETTING(AuthConfig, __VA_ARGS__)
static const Setting auth_settings[] = {
    AUTH(jwks_url, TYPE_TEXT, NULL, "Where the keys that sign tokens are published."),
    AUTH(key_file, TYPE_PATH, NULL, "A PEM or JWK file with those keys."),
    AUTH(secret, TYPE_TEXT, NULL, "The shared secret of HMAC tokens.", .flags = IS_SECRET),
    AUTH(issuer, TYPE_TEXT, NULL, "What a token's `iss` must be."),
    AUTH(audience, TYPE_TEXT, NULL, "What a token's `aud` must include."),
    AUTH(check_url, TYPE_TEXT, NULL, "A URL that gets the request's credentials. A 2xx admits."),
    AUTH(check_ttl, TYPE_DURATION, "30s", "How long its verdict is remembered."),
    AUTH(credential_headers, TYPE_NAMES, "Authorization", "Headers that carry the credential."),
    AUTH(credential_cookies, TYPE_LIST, NULL, "Cookies that carry the credential."),
};

const SectionInfo auth_section = {"auth", "NAME", 0, auth_settings, COUNT(auth_settings)};

static void add_words(Digest *digest, const Words *words) {
    digest_add_number(digest, words->count);
    for (size_t i = 0; i < words->count; i++)
        digest_add(digest, words->items[i]);
}

/* A key file counts by its content, since its path may differ between hosts. */
static Key identity_of(Loader *loader, const AuthConfig *auth) {
    Buffer keys = {0};
    loader_point_at(loader, SECTION_AUTH, &auth->section, "key_file");
    if (auth->key_file.size && !buffer_add_file(&keys, auth->key_file.at, KEY_FILE_SIZE_MAX))
        loader_error(loader, "key_file: cannot read %s: %s", auth->key_file.at, strerror(errno));
    const Text parts[] = {auth->jwks_url, buffer_text(&keys), auth->secret,
                          auth->issuer,   auth->audience,     auth->check_url};
    Digest digest;
    digest_start(&digest);
    for (size_t i = 0; i < COUNT(parts); i++)
        digest_add(&digest, parts[i]);
    add_words(&digest, &auth->credential_headers);
    add_words(&digest, &auth->credential_cookies);
    buffer_free(&keys);
    return digest_finish(&digest);
}

void auth_config_finish(Loader *loader, AuthConfig *auth) {
    int sources = (auth->jwks_url.size > 0) + (auth->key_file.size > 0) + (auth->secret.size > 0) +
                  (auth->check_url.size > 0);
    loader->line = auth->section.line;
    if (sources != 1)
        loader_error(loader,
                     "[auth %s] needs exactly one of jwks_url, key_file, secret and check_url",
                     auth->section.name.at);
    auth->identity = identity_of(loader, auth);
}
