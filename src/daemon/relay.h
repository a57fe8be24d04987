/* While two processes of one instance serve side by side, each purge is applied in both before it
 * counts as done. Links form a line, from the oldest process to the newest, and a purge travels to
 * both ends of it. The oldest process holds the journal, and so writes everyone's purges.
 *
 * The calls are the main thread's. Each link is read on a thread of its own. */
#pragma once

#include "base/loop.h"
#include "cache/cache.h"

typedef struct Relay Relay;
typedef enum { PREDECESSOR, SUCCESSOR } Side;

/* Two blocking stream sockets, one for the purges of each direction. */
typedef struct {
    int in, out;
} RelayLink;

typedef struct {
    /* On any thread, while no purge is applied: the predecessor has let go of the journal. */
    Action on_alone;
    /* On the main loop: purges of the predecessor that the fleet's log may never get from it. */
    void (*on_unlogged)(void *owner, Text list);
    void *owner;
} RelayEvents;

/* Takes the cache's purges in hand, before any other thread uses it. */
Relay *relay_new(Cache *cache, Loop *loop, RelayEvents events);
/* Takes over the sockets, even on failure. That side must have no link. */
bool relay_attach(Relay *relay, Side side, RelayLink link);
void relay_detach(Relay *relay, Side side);
/* False once the other process has gone, or has not answered in time. */
bool relay_is_linked(Relay *relay, Side side);
/* The other process serves clients, so if it vanishes, every entry here is revalidated. */
void relay_depend_on(Relay *relay, Side side);
/* Passes on purges that were made before the link, and that the fleet's log lacks. */
void relay_send_unlogged(Relay *relay, Text list);
/* Runs `action` while no purge is applied. */
void relay_pause_for(Relay *relay, Action action, void *owner);
/* After this process's last purge, and with no predecessor. `release` must let go of the journal.
 * If the process was cut short, the successor is left to doubt its entries. */
void relay_stop(Relay *relay, bool is_orderly, Action release, void *owner);
