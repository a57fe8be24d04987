/* The old process's side of a handover: it starts the binary anew, and gives it the listeners and
 * the cache. Clients are served as ever until it reports success. For the main thread. */
#pragma once

#include "daemon/handover.h"
#include "daemon/listeners.h"
#include "daemon/relay.h"

typedef enum {
    SUCCESSOR_ABSENT,
    SUCCESSOR_STARTING,
    SUCCESSOR_LOADING,
    SUCCESSOR_SERVING
} SuccessorState;

typedef struct {
    /* Set these, and zero the rest. */
    Loop *loop;
    Cache *cache;
    Fleet *fleet;
    Relay *relay;
    /* `faults` is empty if the new process serves. Otherwise it has gone, and they say why. */
    void (*on_ended)(void *owner, Text faults);
    void *owner;

    SuccessorState state;
    pid_t child;
    pid_t pid; /* the child's, or that of a process that it has forked to serve */
    int sockets[HANDOVER_SOCKET_COUNT];
    struct event event;
    Loop *sender;
    Task sending;
} Successor;

/* Runs the program that `arguments` name. False after adding a line to `errors`. */
bool successor_start(Successor *successor, char **arguments, const Listeners *listeners,
                     Buffer *errors);
/* Ends a handover that is under way, and reports `fault` within the call. */
void successor_cancel(Successor *successor, const char *fault);
