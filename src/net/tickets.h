/* The keys that seal TLS session tickets. Whoever learns a key can read the TLS 1.2 sessions under
 * it, so each seals for one hour, opens for two more, and is then wiped. Any thread may call these.
 */
#pragma once

#include "base/clock.h"

#include <pthread.h>
#include <stdbool.h>

enum { TICKET_NAME_SIZE = 16, TICKET_SECRET_SIZE = 32, TICKET_KEYS_KEPT = 3 };

typedef struct {
    unsigned char name[TICKET_NAME_SIZE], cipher[TICKET_SECRET_SIZE], mac[TICKET_SECRET_SIZE];
    Time made_at; /* 0 for no key */
} TicketKey;

/* It starts zeroed, but for its lock. */
typedef struct {
    pthread_mutex_t lock;
    TicketKey keys[TICKET_KEYS_KEPT]; /* the newest first */
} TicketKeys;

/* Copies out the key for a new ticket. False without random numbers. */
bool ticket_key_to_seal(TicketKeys *keys, Time now, TicketKey *key);
/* False if no key has that name any more. */
bool ticket_key_to_open(TicketKeys *keys, const unsigned char *name, Time now, TicketKey *key);
