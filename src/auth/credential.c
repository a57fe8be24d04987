#include "auth/credential.h"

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

static Reason add_cookies(Credential *credential, const AuthConfig *config, const Route *route,
                          Text rest) {
    Reason fault = REASON_NONE;
    for (Text value; !fault && route_next_cookie(route, &rest, &value);) {
        Text name = text_cut(&value, '=');
        if (words_match(&config->credential_cookies, name))
            fault = add_part(credential, config, (CredentialPart){name, value, true});
    }
    return fault;
}

static Reason add_parts(Credential *credential, const AuthConfig *config,
                        const CacheRequest *request) {
    Reason fault = REASON_NONE;
    FIELDS_EACH (field, &request->http.fields) {
        if (field->id == FIELD_COOKIE && config->credential_cookies.count)
            fault = add_cookies(credential, config, request->route, field->value);
        else if (words_match_header(&config->credential_headers, field->name))
            fault = add_part(credential, config, (CredentialPart){field->name, field->value});
        if (fault)
            break;
    }
    return fault;
}

Reason credential_find(Credential *credential, const AuthConfig *config,
                       const CacheRequest *request) {
    credential->count = 0;
    Reason fault = add_parts(credential, config, request);
    if (fault)
        return fault;
    size_t size = 0;
    for (size_t i = 0; i < credential->count; i++)
        size += credential->parts[i].value.size;
    if (!size || size > CREDENTIAL_SIZE_MAX)
        return size ? REASON_AUTH_MALFORMED : REASON_AUTH_MISSING;

    Digest digest;
    digest_start(&digest);
    digest_add_number(&digest, credential->count);
    for (const CredentialPart *part = credential->parts;
         part < credential->parts + credential->count; part++) {
        digest_add_number(&digest, part->is_cookie);
        digest_add(&digest, part->name);
        digest_add(&digest, part->value);
    }
    if (config->check_per_url) {
        digest_add(&digest, request->http.method);
        digest_add(&digest, request->http.host);
        digest_add(&digest, request->http.target);
    }
    credential->key = digest_finish(&digest);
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
