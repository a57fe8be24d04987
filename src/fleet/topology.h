/* Which server holds which slot, and the links to each, on the fleet's thread. A standalone
 * Redis is one server with every slot, and under Sentinel that server changes. */
#pragma once

#include "fleet/link.h"

enum { SLOT_COUNT = 16384, NODE_ADDRESS_SIZE = 280 };

typedef struct Topology Topology;

typedef struct {
    List link;
    Topology *topology;
    Link *commands, *messages;
    Link *bodies; /* opened when first needed; its failure is not the node's */
    Timer timer;  /* reconnects, or notes that the links have lasted */
    unsigned failures, attempt;
    Time used_at; /* when it was last named by the map or a redirection */
    char address[NODE_ADDRESS_SIZE];
    char name[NODE_ADDRESS_SIZE]; /* that a Cluster announces for it, if any */
} Node;

typedef struct {
    /* A server has come or gone, or slots have moved: subscriptions may be lost. `cause` is set if
     * a link failed. */
    void (*on_change)(void *owner, const char *cause);
    void (*on_message)(void *owner, Text channel, Text message);
} TopologyEvents;

/* NULL after adding a line to `errors`. */
Topology *topology_new(Loop *loop, const RedisConfig *config, const TopologyEvents *events,
                       void *owner, Buffer *errors);

unsigned topology_slot_of(Text key);
/* A node lasts until the loop's next turn. Both may give NULL. */
Node *topology_node_for(Topology *topology, unsigned slot);
/* The server that a MOVED or ASK names. An empty host means that of `from`. */
Node *topology_follow(Topology *topology, Text address, const char *from, bool is_moved,
                      unsigned slot);

bool node_is_ready(const Node *node);
/* NULL unless the node is ready. */
Link *node_link(Node *node, LinkRole role);
/* It is making its first connection, so it is worth a short wait. */
bool node_is_new(const Node *node);
void node_fail(Node *node, const char *cause);
