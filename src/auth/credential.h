/* Finds the credential that an [auth] section reads in a request. Nothing here allocates,
 * except into a Buffer that it is given. */
#pragma once

#include "cache/ledger.h"
#include "cache/request.h"

enum { CREDENTIAL_SIZE_MAX = 16 * 1024, CREDENTIAL_PARTS_MAX = 16 };

typedef struct {
    Text name, value;
    bool is_cookie;
} CredentialPart;

/* A view of the request. A token has one part. */
typedef struct {
    CredentialPart parts[CREDENTIAL_PARTS_MAX];
    size_t count;
    Key key; /* the hash of all that a verdict on it may depend on */
} Credential;

/* Returns why there is no usable credential, or REASON_NONE. */
Reason credential_find(Credential *credential, const AuthConfig *config,
                       const CacheRequest *request);
/* The token without its scheme, or nothing if the scheme is not one for tokens. */
Text credential_token(const Credential *credential);
/* An origin may take "bearer x" or X_Token for no credential at all, and answer as to a stranger.
 * This is a hash of such spellings, and is the same for all requests that use the usual ones. */
Key credential_spelling(const Credential *credential);
/* Adds the header lines that tell a check about the request. */
void credential_add_fields(Buffer *block, const Credential *credential, const AuthConfig *config,
                           const CacheRequest *request);

/* Each part of a credential has a tag, its hash. This purges those of a write, which may carry more
 * parts than a read that passes. */
void credential_add_purges(Buffer *list, const AuthConfig *config, const CacheRequest *write);
/* True if a write has carried one of its parts after the tick `since`. */
bool credential_has_written(const Credential *credential, const Ledger *ledger, uint64_t since);
