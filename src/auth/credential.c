#include "auth/credential.h"

#include "base/siphash.h"
#include <endian.h>

enum { PARTS_PURGED_MAX = 32 };

/* Goes through the headers and cookies of a request that a section names. */
typedef struct {
    const AuthConfig *config;
    const CacheRequest *request;
    size_t next_field;
    Text cookies;
} PartReader;

static bool next_part(PartReader *reader, CredentialPart *part) {
    const AuthConfig *config = reader->config;
    const Fields *fields = &reader->request->http.fields;
    for (;;) {
        for (Text value; route_next_cookie(reader->request->route, &reader->cookies, &value);) {
            Text name = text_cut(&value, '=');
            *part = (CredentialPart){name, value, true};
            if (words_match(&config->credential_cookies, name))
                return true;
        }
        if (reader->next_field == fields->count)
            return false;
        const Field *field = &fields->items[reader->next_field++];
        *part = (CredentialPart){field->name, field->value};
        if (field->id == FIELD_COOKIE && config->credential_cookies.count)
            reader->cookies = field->value;
        else if (words_match_header(&config->credential_headers, field->name))
            return true;
    }
}

static Reason add_part(Credential *credential, const AuthConfig *config, CredentialPart part) {
    for (size_t i = 0; i < credential->count; i++) {
        const CredentialPart *other = &credential->parts[i];
        if (!config->takes_several ||
            (other->is_cookie == part.is_cookie && text_like_name(other->name, part.name)))
            return REASON_AUTH_AMBIGUOUS;
    }
    if (credential->count == CREDENTIAL_PARTS_MAX)
        return REASON_AUTH_MALFORMED;
    credential->parts[credential->count++] = part;
    return REASON_NONE;
}

Reason credential_find(Credential *credential, const AuthConfig *config,
                       const CacheRequest *request) {
    PartReader reader = {config, request};
    credential->count = 0;
    for (CredentialPart part; next_part(&reader, &part);) {
        Reason fault = add_part(credential, config, part);
        if (fault)
            return fault;
    }
    size_t size = 0;
    for (size_t i = 0; i < credential->count; i++)
        size += credential->parts[i].value.size;
    if (!size || size > CREDENTIAL_SIZE_MAX)
        return size ? REASON_AUTH_MALFORMED : REASON_AUTH_MISSING;

    Key key = siphash_secret();
    for (const CredentialPart *part = credential->parts;
         part < credential->parts + credential->count; part++) {
        key.low ^= part->is_cookie;
        key = siphash(siphash(key, part->name), part->value);
    }
    if (config->check_per_url)
        key = siphash(siphash(siphash(key, request->http.method), request->http.host),
                      request->http.target);
    credential->key = key;
    return REASON_NONE;
}

static Text scheme_of(const CredentialPart *part) {
    Text rest = part->value;
    return !part->is_cookie && text_has(rest, ' ') ? text_cut(&rest, ' ') : TEXT("");
}

Text credential_token(const Credential *credential) {
    const CredentialPart *part = &credential->parts[0];
    Text scheme = scheme_of(part);
    if (!scheme.size)
        return part->value;
    return text_like_any(scheme, "Bearer JWT Token") ? text_after(part->value, scheme.size + 1)
                                                     : TEXT("");
}

Key credential_spelling(const Credential *credential) {
    const CredentialPart *part = &credential->parts[0];
    Text scheme = scheme_of(part);
    bool is_authorization = !part->is_cookie && text_like(part->name, TEXT("authorization"));
    Digest digest;
    digest_start(&digest);
    digest_add_number(&digest, !part->is_cookie && text_has(part->name, '_'));
    if (!text_equal(scheme, is_authorization ? TEXT("Bearer") : TEXT("")))
        digest_add(&digest, scheme);
    return digest_finish(&digest);
}

/* Servers that check for other proxies know these by Traefik's names or by nginx's. */
static void add_request_line(Buffer *block, const Request *http) {
    block_add(block, TEXT("X-Forwarded-Method"), http->method);
    block_add(block, TEXT("X-Forwarded-Host"), http->host);
    block_add(block, TEXT("X-Forwarded-Uri"), http->target);
    block_add(block, TEXT("X-Original-Method"), http->method);
    block_add(block, TEXT("X-Original-URI"), http->target);
}

void credential_add_fields(Buffer *block, const Credential *credential, const AuthConfig *config,
                           const CacheRequest *request) {
    size_t cookies = 0;
    const CredentialPart *end = credential->parts + credential->count;
    for (const CredentialPart *part = credential->parts; part < end; part++)
        if (part->is_cookie)
            buffer_format(block, "%s%.*s=%.*s",
                          cookies++ ? "; " : "Cookie: ", TEXT_ARGS(part->name),
                          TEXT_ARGS(part->value));
    if (cookies)
        buffer_add(block, TEXT("\r\n"));
    for (const CredentialPart *part = credential->parts; part < end; part++)
        if (!part->is_cookie)
            block_add(block, part->name, part->value);
    if (config->check_per_url)
        add_request_line(block, &request->http);
}

static Text tag_of(const CredentialPart *part, Key *storage) {
    Key hash = digest_of(part->value);
    *storage = (Key){htobe64(hash.high), htobe64(hash.low)};
    return (Text){(const char *)storage, sizeof *storage};
}

void credential_add_purges(Buffer *list, const AuthConfig *config, const CacheRequest *write) {
    PartReader reader = {config, write};
    CredentialPart part;
    Key storage;
    for (size_t i = 0; i < PARTS_PURGED_MAX && next_part(&reader, &part); i++)
        purge_add(list, purge_of(PURGE_TAG, tag_of(&part, &storage), PURGE_HARD));
}

bool credential_has_written(const Credential *credential, const Ledger *ledger, uint64_t since) {
    Key storage;
    for (size_t i = 0; ledger_tick(ledger) != since && i < credential->count; i++)
        if (ledger_has_purged_tag(ledger, tag_of(&credential->parts[i], &storage), since))
            return true;
    return false;
}
