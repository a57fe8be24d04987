#include "auth/claims.h"

#include "config/config.h"

#include <stdlib.h>

enum { CLAIMS_LISTED_MAX = 64 };

/* Takes the longest member's name off the front of `path`. */
static const json_t *take_member(const json_t *object, Text *path) {
    for (size_t size = path->size; size; size--) {
        bool ends_name = size == path->size || (path->at[size] == '.' && size + 1 < path->size);
        const json_t *member = ends_name ? json_object_getn(object, path->at, size) : NULL;
        if (member) {
            *path = text_after(*path, size + 1);
            return member;
        }
    }
    return NULL;
}

const json_t *claims_find(const json_t *claims, const AuthConfig *config, Text name) {
    BUFFER_ON_STACK(lower, 128);
    if (config->check_url.size) {
        buffer_add_lower(&lower, name);
        name = buffer_text(&lower);
    }
    const json_t *value = lower.failed ? NULL : claims;
    while (value && name.size)
        value = take_member(value, &name);
    buffer_free(&lower);
    return json_is_null(value) ? NULL : value;
}

/* A string may be a list with spaces in it, as "scope" is. */
static bool is_or_lists(const json_t *value, Text wanted) {
    for (Text rest = text_of(json_string_value(value)); rest.size;)
        if (text_equal(text_cut(&rest, ' '), wanted))
            return true;
    char spelled[32];
    size_t size = json_is_integer(value) || json_is_boolean(value)
                      ? json_dumpb(value, spelled, sizeof spelled, JSON_ENCODE_ANY)
                      : 0;
    return text_equal((Text){spelled, size}, wanted);
}

bool claims_meet_require(const json_t *claims, const AuthConfig *config) {
    for (size_t i = 0; i < config->require.count; i++) {
        Text wanted = config->require.items[i];
        const json_t *value = claims_find(claims, config, text_cut(&wanted, '='));
        bool is_met = value && (!wanted.size || is_or_lists(value, wanted));
        for (size_t j = 0; !is_met && j < json_array_size(value); j++)
            is_met = text_equal(text_of(json_string_value(json_array_get(value, j))), wanted);
        if (!is_met)
            return false;
    }
    return true;
}

/* A header need not be UTF-8, so a string is taken as its bytes. */
static bool add_value(Digest *digest, const json_t *value) {
    digest_add_number(digest, json_is_string(value));
    if (json_is_string(value)) {
        digest_add(digest, (Text){json_string_value(value), json_string_length(value)});
        return true;
    }
    char *spelled = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
    bool is_spelled = spelled;
    digest_add(digest, text_of(spelled));
    free(spelled);
    return is_spelled;
}

bool claims_identify(const json_t *claims, const AuthConfig *config, const Words *share_by,
                     Key *identity) {
    Digest digest;
    digest_start(&digest);
    if (!words_match(share_by, TEXT("all"))) {
        for (size_t i = 0; i < share_by->count; i++) {
            const json_t *value = claims_find(claims, config, share_by->items[i]);
            if (!value || !add_value(&digest, value))
                return false;
        }
        /* One key may sign for several issuers, each of which has a user 1. */
        const json_t *issuer = json_object_get(claims, "iss");
        if (issuer && !add_value(&digest, issuer))
            return false;
    }
    *identity = digest_finish(&digest);
    return true;
}

static void add_hashed(json_t *hashed, const char *parent, const char *name, const json_t *value) {
    BUFFER_ON_STACK(path, 128);
    Digest digest;
    digest_start(&digest);
    buffer_format(&path, "%s%s%s", parent, *parent ? "." : "", name);
    if (!path.failed && !json_is_null(value) && json_object_size(hashed) < CLAIMS_LISTED_MAX &&
        add_value(&digest, value)) {
        Key key = digest_finish(&digest);
        json_object_set_new(hashed, buffer_string(&path),
                            json_stringn_nocheck((const char *)&key, sizeof key));
    }
    buffer_free(&path);
}

json_t *claims_hashed(const json_t *claims) {
    json_t *hashed = json_object();
    const char *name;
    const char *inner_name;
    json_t *value;
    json_t *inner;
    json_object_foreach((json_t *)claims, name, value) {
        if (!json_is_object(value))
            add_hashed(hashed, "", name, value);
        json_object_foreach(value, inner_name, inner) {
            add_hashed(hashed, name, inner_name, inner);
        }
    }
    return hashed;
}

void claims_visit(json_t *hashed, void (*visit)(Text name, Key value, void *context),
                  void *context) {
    const char *name;
    json_t *value;
    json_object_foreach(hashed, name, value) {
        Key key;
        memcpy(&key, json_string_value(value), sizeof key);
        visit(text_of(name), key, context);
    }
}
