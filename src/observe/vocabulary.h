/* What the names in requests and responses usually mean. Each guess leans toward not sharing. */
#pragma once

#include "base/text.h"

typedef enum {
    PARAMETER_UNKNOWN,
    PARAMETER_TRACKING,
    PARAMETER_NEEDED, /* a credential, or part of the question, whatever the answers suggest */
} ParameterKind;

ParameterKind parameter_kind(Text name);
/* True if it says only which part of an answer is wanted, or in which order. */
bool parameter_is_paging(Text name);
/* The name that stands for this one and its like, or nothing unless it serves analytics. */
Text parameter_tracking_family(Text name);
Text cookie_tracking_family(Text name);
/* A name that ends in '_' stands for all that start so. */
static inline bool name_is_prefix(Text name) {
    return name.size > 1 && name.at[name.size - 1] == '_';
}

typedef enum {
    HEADER_INCIDENTAL =
        1, /* it differs between two equal answers; any other may be someone's own */
    HEADER_STANDARD,
    HEADER_CUSTOM, /* no browser, library or proxy adds it by itself */
} HeaderKind;

HeaderKind header_kind(Text name);

/* Such as "me" or "my-cart", whose meaning depends on who asks. */
bool word_is_personal(Text word);
/* Beside ids, these name something else. */
bool word_is_reserved(Text word);
/* Such as "api" or "v2", below which come all of an API's endpoints. */
bool word_is_api_root(Text word);
/* Such as "users", whose items often have an alias for whoever asks. */
bool word_names_people(Text word);
/* Such as "health" or "logout": the request matters, however alike its answers are. */
bool word_needs_origin(Text word);
/* A claim such as this is worth keying on even if everyone who was seen had one value of it: the
 * first user with another may be allowed more, or less. */
bool claim_suggests_authority(Text name);
