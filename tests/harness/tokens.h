/* Keys and signed tokens. All text is scratch memory, and JSON may be written with ' for ". */
#pragma once

#include "harness/support.h"

#define TOKEN_SECRET "thirty-two bytes or more, for the tests alone"

/* A new private JWK for `algorithm`, with a key id unless that is NULL. */
char *key_generate(const char *algorithm, const char *id);
char *key_of_secret(const char *secret);
char *key_public(const char *key);
char *key_as_pem(const char *key);
/* Signs exactly these bytes. The header must name the algorithm. */
char *token_sign(const char *key, const char *header, const char *claims);
/* With the key's own algorithm and id. */
char *token_of(const char *key, const char *claims);
/* An Authorization line, with a token signed with TOKEN_SECRET. */
char *bearer_of(const char *claims);
char *base64url(const char *json);
/* Seconds since 1970, `offset` from now. */
double seconds_from_now(Time offset);
