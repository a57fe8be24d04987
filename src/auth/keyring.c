#include "auth/keyring.h"

#include "auth/download.h"
#include "auth/keys.h"
#include "auth/token.h"
#include "base/log.h"
#include "base/metrics.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

#define WORTH_WAITING SECOND
/* Anyone can make up a key id, so this is all that strangers can make us ask of the publisher. */
#define SEEK_INTERVAL (10 * SECOND)
#define RETRY_LONGEST (30 * SECOND)
/* After this, a key may have been withdrawn without our hearing of it for too long. */
#define TRUSTED_UNCONFIRMED DAY

typedef enum { KEYS_RESTING, KEYS_FETCHING, KEYS_OVERDUE } KeyringState;

struct Keyring {
    pthread_rwlock_t lock; /* guards `keys`, which only the loop replaces */
    json_t *keys;
    _Atomic uint64_t generation;

    KeyringState state;
    Transport *transport;
    Task *settled;
    Timer timer;
    Download *download;
    DownloadOrder order;
    Text name, algorithm;
    Time refresh, retry, confirmed_at, may_seek_at;
    _Atomic Time log_gate;
    char strings[];
};

/* `delay` is how long the new state lasts, unless the fetch ends first. */
static void move(Keyring *keyring, KeyringState next, Time delay) {
    KeyringState state = keyring->state;
    assert(next == KEYS_FETCHING  ? state == KEYS_RESTING
           : next == KEYS_OVERDUE ? state == KEYS_FETCHING
                                  : state != KEYS_RESTING);
    keyring->state = next;
    if (delay != NEVER)
        timer_set(&keyring->timer, delay);
    if (state == KEYS_FETCHING)
        task_post(keyring->settled);
}

static void replace_keys(Keyring *keyring, json_t *keys) {
    json_t *old = keyring->keys;
    pthread_rwlock_wrlock(&keyring->lock);
    keyring->keys = keys;
    pthread_rwlock_unlock(&keyring->lock);
    if (!keys_include(keys, old))
        keyring->generation++;
    json_decref(old);
}

static void retry_later(Keyring *keyring, int status, const char *fault) {
    metric_add(METRIC_AUTH_KEY_FAILURES, 1);
    if (log_is_due(&keyring->log_gate)) {
        if (status && status != 200)
            log_warning("auth %s: jwks_url answers %d", keyring->name.at, status);
        else
            log_warning("auth %s: jwks_url gives no keys: %s", keyring->name.at, fault);
    }
    if (clock_now() - keyring->confirmed_at > TRUSTED_UNCONFIRMED)
        replace_keys(keyring, NULL);
    keyring->retry = MIN(MAX(SECOND, 2 * keyring->retry), RETRY_LONGEST);
    move(keyring, KEYS_RESTING, MIN(keyring->retry, keyring->refresh));
}

static void on_download(void *owner, const DownloadResult *result) {
    Keyring *keyring = owner;
    const char *fault = result->error;
    json_t *keys =
        result->status == 200 ? keys_from_jwks(result->body, keyring->algorithm, &fault) : NULL;
    keyring->download = NULL;
    if (keys) {
        if (!fault && !json_equal(keys, keyring->keys))
            log_info("auth %s: keys in use: %zu", keyring->name.at, json_array_size(keys));
        replace_keys(keyring, keys);
        keyring->confirmed_at = clock_now();
    }
    if (fault) {
        retry_later(keyring, result->status, fault);
        return;
    }
    keyring->retry = 0;
    move(keyring, KEYS_RESTING, keyring->refresh);
}

static void fetch(Keyring *keyring) {
    metric_add(METRIC_AUTH_KEY_FETCHES, 1);
    move(keyring, KEYS_FETCHING, WORTH_WAITING);
    keyring->download = download_start(keyring->transport, &keyring->order, on_download, keyring);
    if (!keyring->download)
        retry_later(keyring, 0, "out of memory");
}

static void on_timer(void *owner) {
    Keyring *keyring = owner;
    if (keyring->state == KEYS_RESTING)
        fetch(keyring);
    else
        move(keyring, KEYS_OVERDUE, NEVER);
}

/* Each copy is followed by a NUL, since the memory is zeroed. */
static Text place(char **cursor, Text text) {
    Text copy = text.size ? text_place(cursor, text) : (Text){0};
    ++*cursor;
    return copy;
}

Keyring *keyring_new(Transport *transport, const AuthConfig *config, json_t *keys, Task *settled) {
    size_t size = config->section.name.size + config->algorithm.size + config->jwks_url.size +
                  config->ca_file.size + 4;
    Keyring *keyring = calloc(1, sizeof *keyring + size);
    if (!keyring) {
        json_decref(keys);
        return NULL;
    }
    char *cursor = keyring->strings;
    pthread_rwlock_init(&keyring->lock, NULL);
    keyring->keys = keys;
    keyring->transport = transport;
    keyring->settled = settled;
    keyring->refresh = config->jwks_refresh;
    keyring->name = place(&cursor, config->section.name);
    keyring->algorithm = place(&cursor, config->algorithm);
    keyring->order.url = place(&cursor, config->jwks_url).at;
    keyring->order.ca_file = place(&cursor, config->ca_file).at;
    keyring->order.timeout = config->timeout;
    keyring->order.body_max = KEY_SET_SIZE_MAX;
    timer_init(&keyring->timer, transport_loop(transport), on_timer, keyring);
    if (keyring->order.url)
        fetch(keyring);
    return keyring;
}

void keyring_free(Keyring *keyring) {
    if (!keyring)
        return;
    timer_cancel(&keyring->timer);
    download_cancel(keyring->download);
    json_decref(keyring->keys);
    pthread_rwlock_destroy(&keyring->lock);
    free(keyring);
}

Reason keyring_verify(Keyring *keyring, Text token, json_t **claims) {
    pthread_rwlock_rdlock(&keyring->lock);
    Reason fault = token_verify(token, keyring->keys, claims);
    pthread_rwlock_unlock(&keyring->lock);
    return fault;
}

uint64_t keyring_generation(const Keyring *keyring) {
    return keyring->generation;
}

bool keyring_seek(Keyring *keyring) {
    Time now = clock_now();
    if (keyring->order.url && keyring->state == KEYS_RESTING && now >= keyring->may_seek_at) {
        keyring->may_seek_at = now + SEEK_INTERVAL;
        fetch(keyring);
    }
    return keyring->state == KEYS_FETCHING;
}
