/* The API that the origin plays: its URLs, users and bodies, and the conf that describes it. Both
 * ends of an episode, and the oracle, go by this. Strings are scratch memory. */
#pragma once

#include "wild/plan.h"

typedef struct {
    const char *target, *odd_spelling, *prefix;
    const char *tag;
} Resource;

extern const Resource wild_resources[URL_COUNT];
extern const char *const wild_trait_names[TRAIT_COUNT];

/* Signs the tokens. Call it before the rest, and before there are threads. */
void wild_api_start(const Shape *shape);
char *wild_conf(const Shape *shape, int origin_port);

/* The bits of the URLs that a write or a purge changes. */
unsigned wild_urls_changed(const Shape *shape, const Step *step);
char *wild_purge_json(const Step *step);

const char *wild_trait_text(Trait trait, int value);
/* -1 for a text that no client sends. */
int wild_trait_value(Trait trait, const char *text);
/* 0 if the token names none. */
int wild_tenant_of(int token);
/* On the clock of clock_now, a moment by which TOKEN_EXPIRING has expired. */
Time wild_token_expiry(void);
