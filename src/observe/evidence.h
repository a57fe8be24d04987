/* What a series says for and against sharing. All of it is pure.
 * `links` is the mask of the writes that would purge it. */
#pragma once

#include "observe/series.h"

typedef struct {
    size_t comparisons; /* answers that followed another with the same key */
    size_t agreements;  /* those that were the same, for another user where users are known */
    size_t users;       /* who took part in an agreement */
    size_t changes;     /* those that were different, with no write between */
    size_t conflicts;   /* changes that look like two answers at one time */
    size_t refusals, paths, addresses;
    Time time_unchanged;   /* the mean time from one change of a key to the next, or NEVER */
    bool has_owners;       /* many of its keys are each in one user's hands */
    const Trait *untested; /* a parameter with which no two users were compared, if any */
} Evidence;

/* These return false without memory. */
bool evidence_weigh(Evidence *evidence, const Series *series, uint64_t links);
/* Whether users with each of a claim's values were seen to get what other users got. */
bool evidence_crosses_claim(bool *crosses, const Series *series, Name claim, size_t value_count);

typedef enum {
    DOUBT_NONE,
    DOUBT_REFUSED,
    DOUBT_DIFFERS,
    DOUBT_OWNED,
    DOUBT_FEW_ANSWERS,
    DOUBT_FEW_USERS,
    DOUBT_FEW_ADDRESSES,
    DOUBT_PARAMETER,
    DOUBT_FEW_IDS,
} Doubt;

typedef struct {
    bool is_shared, knows_users, has_placeholder;
    bool changes_for_one_user;        /* so a change need not be a difference between users */
    size_t user_count, address_count; /* in the whole trace */
} Circumstances;

enum { AGREEMENTS_NEEDED = 30, IDS_NEEDED = 3 };

Doubt evidence_doubt(const Evidence *evidence, const Circumstances *circumstances);
size_t evidence_users_needed(size_t user_count);
size_t evidence_addresses_needed(size_t address_count);

/* For a series whose keys leave the trait out: true if its value never changed an answer. With
 * `is_suspect`, requests that lack it must have been compared too, and many values. */
bool evidence_finds_idle(const Series *series, uint64_t links, TraitKind kind, Name name,
                         bool is_suspect);
