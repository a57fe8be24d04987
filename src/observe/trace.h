/* What advice remembers of the requests that reached an origin. It holds names, and salted hashes
 * of everything else. It has a fixed size, and belongs to one thread. */
#pragma once

#include "config/config.h"
#include "http/reason.h"
#include "observe/census.h"
#include "observe/vocabulary.h"

enum {
    SIGHTINGS_MAX = 250000,
    TRAITS_MAX = 1000000,
    CALLERS_MAX = 50000,
    NAMES_MAX = 20000,
    NAME_SIZE = 64,
    SEGMENTS_MAX = 8,
    ADDRESSES_COUNTED = 15,
};

/* A word that is safe to print in a conf, by its index. 0 is no name. */
typedef uint16_t Name;

typedef enum {
    TRAIT_PARAMETER,
    TRAIT_VARIED,  /* a request header that the response varies on */
    TRAIT_TRACKER, /* a cookie that is known to serve analytics */
    TRAIT_HEADER,  /* this and the next are credentials that no [auth] has checked */
    TRAIT_COOKIE,
    TRAIT_CLAIM,
} TraitKind;

typedef struct {
    uint32_t value;
    uint32_t topic; /* what a parameter asks about; 0 if it cannot pick someone's own data */
    Name name;
    uint8_t kind;
} Trait;

typedef struct {
    const Trait *items;
    size_t count;
} Traits;

/* One set of credentials. */
typedef struct {
    uint64_t user;          /* the same for all of one user's tokens, where a claim tells */
    Name user_claim;        /* that claim */
    const AuthConfig *auth; /* the section that admits it, if any */
    Traits claims;
} Caller;

typedef struct {
    Time began, ended;
    const Route *route;
    const Caller *caller; /* NULL without credentials */
    Traits traits;
    uint64_t path;   /* with the host, and whatever else is always in the key */
    uint64_t answer; /* status, headers and body; 0 if it cannot be compared */
    /* Below NAMES_MAX a Name, and otherwise the hash of an id. */
    uint32_t segments[SEGMENTS_MAX];
    uint32_t vary, origin_time, address;
    uint32_t own_headers; /* those of the API's own making, which may say who asks */
    int32_t lifetime;     /* the origin's, in seconds, or UNSTATED */
    uint16_t status;
    uint8_t depth;
    uint8_t placeholders; /* a bit for each segment; patterns_find sets them */
    uint8_t prohibition;  /* the Reason why no ttl would get it stored */
    bool is_write, is_cached, is_public, ends_in_slash;
} Sighting;

typedef struct {
    Sighting *sightings;
    Trait *traits;
    Caller *callers;
    char (*names)[NAME_SIZE];
    size_t count, trait_count, caller_count, name_count;
    Census name_indexes, caller_indexes, header_kinds, addresses;
    uint64_t salt;
} Trace;

/* NULL without memory. */
Trace *trace_new(void);
void trace_free(Trace *trace);
/* True once another request might not fit. */
bool trace_is_full(const Trace *trace);

uint64_t trace_hash(const Trace *trace, Text text);
/* For text that is no secret: it could be worked out from this hash and the salt. */
uint64_t trace_quick_hash(const Trace *trace, Text text);
/* 0 if there is no room, or if the word has a character that means something in a conf. */
Name trace_name(Trace *trace, Text word);
/* As header_kind, but it remembers, since that is slow. */
HeaderKind trace_header_kind(Trace *trace, Text name);
/* Extends `traits`, which must be the last that were added to. NULL if it has too many. */
Trait *trace_add_trait(Trace *trace, Traits *traits, TraitKind kind, Name name, uint64_t value);
/* The caller that has these credentials. If it is new, it is zeroed. */
Caller *trace_caller(Trace *trace, uint64_t credentials, bool *is_new);

/* All of its values joined, or 0 if it is absent. */
uint64_t traits_value(Traits traits, TraitKind kind, Name name);
bool traits_have(Traits traits, TraitKind kind);

/* A few names, each once. */
typedef struct {
    Name items[12];
    size_t count;
} Names;

bool names_have(const Names *names, Name name);
/* False if there is no room. */
bool names_add(Names *names, Name name);
