/* What a credential says of its holder: a token's payload, or the headers of a check's response
 * as an object of strings with names in lower case. These are pure. */
#pragma once

#include "config/auth.h"

#include <jansson.h>

/* A name is a member's, dots and all, or else a path such as "app_metadata.tenant". NULL if there
 * is no such claim, or it is null. */
const json_t *claims_find(const json_t *claims, const AuthConfig *config, Text name);
bool claims_meet_require(const json_t *claims, const AuthConfig *config);
/* Hashes the values that `share_by` names, with their types. False if one is missing. */
bool claims_identify(const json_t *claims, const AuthConfig *config, const Words *share_by,
                     Key *identity);
/* The caller owns the result: an object with the hash of each claim, under its name in share_by.
 * Members of a nested object are listed one by one. */
json_t *claims_hashed(const json_t *claims);
void claims_visit(json_t *hashed, void (*visit)(Text name, Key value, void *context),
                  void *context);
