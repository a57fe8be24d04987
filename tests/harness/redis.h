/* Real Redis servers, and links to them that a test can break. REDIS_SERVER names another binary,
 * such as valkey-server. */
#pragma once

#include "harness/support.h"

#include <stdatomic.h>

typedef struct {
    pid_t pid;
    int port;
    const char *conf;
} RedisServer;

/* `conf` is lines of redis.conf. The first server started becomes every instance's Redis. */
RedisServer *redis_start(const char *conf);
void redis_kill(RedisServer *server);
/* Starts it again, empty. */
void redis_resume(RedisServer *server);
/* The reply to a command, its items joined by line ends. A password of "secret" is given if asked
 * for. */
char *redis_say(const RedisServer *server, const char *pattern, ...) PRINTF_LIKE(2);
/* A client is answered before its entry reaches Redis. This returns once every fetch has. */
void redis_await_settled(const RedisServer *server);
/* A number from INFO, such as "connected_clients:". */
int64_t redis_figure(const RedisServer *server, const char *label);

typedef enum { LINK_UP, LINK_CUT, LINK_SILENT } LinkState;

/* Passes TCP on to a port. Cut, it closes every connection; silent, it swallows every byte. */
typedef struct {
    int port, target, listener;
    _Atomic LinkState state;
    const char *url;
    /* Set these before anything connects. All connections share the rate fairly, in each direction.
     */
    _Atomic Time delay; /* each way */
    _Atomic int64_t megabits;
    /* If not 0, a connection stands still once it has carried this many bytes one way. */
    _Atomic int64_t stalls_after;
    atomic_int stalled;
    _Atomic Time busy_until[2];
} Relay;

Relay *relay_start(const RedisServer *server);
