#include "net/tickets.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stddef.h>
#include <string.h>

static const Time period = HOUR;

static void wipe_expired(TicketKeys *keys, Time now) {
    for (size_t i = 0; i < TICKET_KEYS_KEPT; i++)
        if (now - keys->keys[i].made_at >= TICKET_KEYS_KEPT * period)
            OPENSSL_cleanse(&keys->keys[i], sizeof(TicketKey));
}

bool ticket_key_to_seal(TicketKeys *keys, Time now, TicketKey *key) {
    TicketKey *newest = keys->keys;
    pthread_mutex_lock(&keys->lock);
    wipe_expired(keys, now);
    if (!newest->made_at || now - newest->made_at >= period) {
        memmove(newest + 1, newest, (TICKET_KEYS_KEPT - 1) * sizeof *newest);
        bool is_made = RAND_priv_bytes((unsigned char *)newest, offsetof(TicketKey, made_at)) == 1;
        newest->made_at = is_made ? now : 0;
    }
    *key = *newest;
    pthread_mutex_unlock(&keys->lock);
    return key->made_at != 0;
}

bool ticket_key_to_open(TicketKeys *keys, const unsigned char *name, Time now, TicketKey *key) {
    key->made_at = 0;
    pthread_mutex_lock(&keys->lock);
    wipe_expired(keys, now);
    for (size_t i = 0; i < TICKET_KEYS_KEPT && !key->made_at; i++)
        if (memcmp(keys->keys[i].name, name, TICKET_NAME_SIZE) == 0)
            *key = keys->keys[i];
    pthread_mutex_unlock(&keys->lock);
    return key->made_at != 0;
}
