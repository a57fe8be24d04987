#include "fleet/topology.h"

#include "base/random.h"

#include <stdio.h>
#include <stdlib.h>

enum { NODES_MAX = 1024 };

static const Time proving_time = SECOND;
static const Time shortest_pause = 50 * MILLISECOND;
static const Time longest_pause = 2 * SECOND;
static const Time unused_node_time = 10 * SECOND;

struct Topology {
    LinkContext context;
    Time bodies_moved_at;
    const TopologyEvents *events;
    void *owner;
    List nodes;
    size_t node_count;
    Node *slots[SLOT_COUNT];

    /* Under Sentinel and Cluster, a link of its own asks where the slots are. */
    Link *guide;
    Timer guide_timer;
    Pending question;
    unsigned guide_attempt, guide_failures;
    Time asked_at;
    char guide_address[NODE_ADDRESS_SIZE];
};

/* Jittered, so that a fleet does not return all at once. */
static Time pause_after(unsigned failures) {
    Time pause = MIN(shortest_pause << MIN(failures, 10), longest_pause);
    return time_scaled(pause, 0.5 + random_fraction() / 2);
}

/* CRC-16/XMODEM of the hash tag, as the Cluster specification defines it. */
unsigned topology_slot_of(Text key) {
    text_cut(&key, '{');
    Text tag = text_cut(&key, '}');
    unsigned crc = 0;
    for (size_t i = 0; i < tag.size; i++) {
        crc ^= (unsigned)(unsigned char)tag.at[i] << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1;
    }
    return crc % SLOT_COUNT;
}

static void ask_soon(Topology *topology) {
    if (link_is_ready(topology->guide) && !list_is_linked(&topology->question.link))
        timer_set(&topology->guide_timer, topology->asked_at + 2 * shortest_pause - clock_now());
}

/* Nodes */

bool node_is_ready(const Node *node) {
    return node && link_is_ready(node->commands) && link_is_ready(node->messages);
}

bool node_is_new(const Node *node) {
    return node && !node->failures;
}

static Link *open_link(Node *node, LinkRole role, const LinkEvents *events) {
    Destination destination = {text_of(node->address), text_of(node->name), node->attempt};
    return link_open(&node->topology->context, role, &destination, events, node);
}

static void close_bodies(void *owner, const char *cause) {
    Node *node = owner;
    Link *bodies = node->bodies;
    node->bodies = NULL;
    link_close(bodies);
}

Link *node_link(Node *node, LinkRole role) {
    static const LinkEvents events = {.on_down = close_bodies};
    if (!node_is_ready(node))
        return NULL;
    if (role == LINK_BODIES && !node->bodies)
        node->bodies = open_link(node, role, &events);
    return role == LINK_BODIES     ? node->bodies
           : role == LINK_MESSAGES ? node->messages
                                   : node->commands;
}

static void disconnect(Node *node) {
    Link *commands = node->commands;
    Link *messages = node->messages;
    node->commands = node->messages = NULL;
    link_close(commands);
    link_close(messages);
    close_bodies(node, NULL);
}

static void close_guide(Topology *topology) {
    Link *guide = topology->guide;
    topology->guide = NULL;
    link_close(guide);
}

/* A Sentinel that is cut off from the others goes on naming the old master, so the next is asked.
 */
static void doubt_guide(Topology *topology, const Node *failed) {
    const RedisConfig *config = topology->context.config;
    ask_soon(topology);
    if (config->mode == REDIS_SENTINEL && config->seeds.count > 1 && failed == topology->slots[0] &&
        link_is_ready(topology->guide)) {
        close_guide(topology);
        timer_set(&topology->guide_timer, 0);
    }
}

void node_fail(Node *node, const char *cause) {
    char message[NODE_ADDRESS_SIZE + 200];
    snprintf(message, sizeof message, "%s: %s", node->address, cause);
    timer_set(&node->timer, pause_after(node->failures++));
    /* The owner hears the cause first, and not that its commands failed. */
    node->topology->events->on_change(node->topology->owner, message);
    node->attempt++;
    disconnect(node);
    doubt_guide(node->topology, node);
}

static void on_node_down(void *node, const char *cause) {
    node_fail(node, cause);
}

static void on_node_ready(void *owner) {
    Node *node = owner;
    if (!node_is_ready(node))
        return;
    timer_set(&node->timer, proving_time);
    node->topology->events->on_change(node->topology->owner, NULL);
}

static void on_node_message(void *owner, Text channel, Text message) {
    Topology *topology = ((Node *)owner)->topology;
    topology->events->on_message(topology->owner, channel, message);
}

static void tend_node(void *owner) {
    static const LinkEvents events = {on_node_ready, on_node_down, on_node_message};
    Node *node = owner;
    /* Only a link that lasts starts the pauses afresh. */
    if (node_is_ready(node)) {
        node->failures = 0;
        return;
    }
    node->commands = open_link(node, LINK_COMMANDS, &events);
    node->messages = open_link(node, LINK_MESSAGES, &events);
    if (!node->commands || !node->messages)
        node_fail(node, "out of memory or descriptors");
}

static Node *node_at(Topology *topology, const char *address) {
    LIST_EACH (link, &topology->nodes) {
        Node *node = OWNER_OF(link, Node, link);
        if (strcmp(node->address, address) == 0) {
            node->used_at = clock_now();
            return node;
        }
    }
    Node *node = topology->node_count < NODES_MAX ? calloc(1, sizeof *node) : NULL;
    if (!node)
        return NULL;
    *node = (Node){.topology = topology, .used_at = clock_now()};
    snprintf(node->address, sizeof node->address, "%s", address);
    list_append(&topology->nodes, &node->link);
    topology->node_count++;
    timer_init(&node->timer, topology->context.loop, tend_node, node);
    timer_set(&node->timer, 0);
    return node;
}

static Node *node_named(Topology *topology, Text host, int64_t port, const char *asked) {
    char address[NODE_ADDRESS_SIZE];
    int unused;
    if (!host.size)
        host_split(text_of(asked), &host, &unused);
    snprintf(address, sizeof address, text_has(host, ':') ? "[%.*s]:%d" : "%.*s:%d",
             TEXT_ARGS(text_first(host, 255)), (uint16_t)port);
    return node_at(topology, address);
}

Node *topology_node_for(Topology *topology, unsigned slot) {
    return topology->slots[slot];
}

Node *topology_follow(Topology *topology, Text address, const char *from, bool is_moved,
                      unsigned slot) {
    const char *colon = address.size ? memrchr(address.at, ':', address.size) : NULL;
    Text host = text_first(address, colon ? (size_t)(colon - address.at) : 0);
    int64_t port;
    if (!colon || !text_to_number(text_after(address, host.size + 1), &port))
        return NULL;
    Node *node = node_named(topology, host, port, from);
    if (node && is_moved) {
        topology->slots[slot] = node;
        ask_soon(topology);
    }
    return node;
}

/* The map */

static bool assign(Topology *topology, int64_t first, int64_t last, Node *node) {
    bool has_changed = false;
    for (int64_t slot = MAX(first, 0); slot <= MIN(last, SLOT_COUNT - 1); slot++) {
        has_changed |= topology->slots[slot] != node;
        topology->slots[slot] = node;
    }
    return has_changed;
}

static void drop_unused_nodes(Topology *topology) {
    Time now = clock_now();
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        if (topology->slots[slot])
            topology->slots[slot]->used_at = now;
    LIST_EACH (link, &topology->nodes) {
        Node *node = OWNER_OF(link, Node, link);
        if (now - node->used_at < unused_node_time)
            continue;
        list_remove(link);
        topology->node_count--;
        timer_cancel(&node->timer);
        disconnect(node);
        free(node);
    }
}

static void read_name(Node *node, const redisReply *facts) {
    for (size_t i = 0; node && reply_item(facts, i); i += 2)
        if (text_equal(reply_text(reply_item(facts, i)), TEXT("hostname")))
            snprintf(node->name, sizeof node->name, "%.*s",
                     TEXT_ARGS(reply_text(reply_item(facts, i + 1))));
}

static bool read_map(Topology *topology, const redisReply *reply) {
    if (topology->context.config->mode == REDIS_SENTINEL) {
        int64_t port = 0;
        text_to_number(reply_text(reply_item(reply, 1)), &port);
        return assign(
            topology, 0, SLOT_COUNT,
            node_named(topology, reply_text(reply_item(reply, 0)), port, topology->guide_address));
    }
    bool has_changed = false;
    const redisReply *range;
    for (size_t i = 0; (range = reply_item(reply, i)); i++) {
        const redisReply *master = reply_item(range, 2);
        Node *node = node_named(topology, reply_text(reply_item(master, 0)),
                                reply_number(reply_item(master, 1)), topology->guide_address);
        read_name(node, reply_item(master, 3));
        has_changed |= assign(topology, reply_number(reply_item(range, 0)),
                              reply_number(reply_item(range, 1)), node);
    }
    return has_changed;
}

/* The guide */

static bool is_all_ready(const Topology *topology) {
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        if ((!slot || topology->slots[slot] != topology->slots[slot - 1]) &&
            !node_is_ready(topology->slots[slot]))
            return false;
    return true;
}

static void on_guide_down(void *owner, const char *cause) {
    Topology *topology = owner;
    size_t seeds = topology->context.config->seeds.count;
    char message[NODE_ADDRESS_SIZE + 200];
    snprintf(message, sizeof message, "%s: %s", topology->guide_address, cause);
    close_guide(topology);
    /* Every seed gets a try before the first pause. */
    bool ends_round = ++topology->guide_failures % seeds == 0;
    timer_set(&topology->guide_timer,
              ends_round ? pause_after(topology->guide_failures / (unsigned)seeds) : 0);
    if (ends_round && !topology->slots[0])
        topology->events->on_change(topology->owner, message);
}

static void on_answer(void *owner, const redisReply *reply) {
    Topology *topology = owner;
    if (!reply)
        return;
    if (!reply_item(reply, 0)) {
        on_guide_down(topology, reply_is_error(reply, "")
                                    ? reply->str
                                    : "it knows of no such master, or of no slots");
        return;
    }
    topology->guide_failures = 0;
    if (read_map(topology, reply))
        topology->events->on_change(topology->owner, NULL);
    drop_unused_nodes(topology);
    timer_set(&topology->guide_timer, is_all_ready(topology) ? SECOND : SECOND / 4);
}

static void ask_guide(void *owner) {
    Topology *topology = owner;
    const RedisConfig *config = topology->context.config;
    topology->question = (Pending){.on_reply = on_answer, .owner = topology};
    topology->asked_at = clock_now();
    bool is_sent =
        config->mode == REDIS_SENTINEL
            ? link_send_words(topology->guide, "SENTINEL get-master-addr-by-name", &config->master,
                              &topology->question)
            : link_send_words(topology->guide, "CLUSTER SLOTS", NULL, &topology->question);
    if (!is_sent)
        on_guide_down(topology, "out of memory");
}

/* In a Cluster, any node that we have met will do, since the seeds may be gone by now. */
static const char *next_guide(Topology *topology, unsigned *round) {
    const RedisConfig *config = topology->context.config;
    size_t count = config->seeds.count + (config->mode == REDIS_CLUSTER ? topology->node_count : 0);
    size_t index = topology->guide_attempt % count;
    *round = (unsigned)(topology->guide_attempt++ / count);
    if (index < config->seeds.count)
        return config->seeds.items[index].at;
    List *link = topology->nodes.next;
    for (index -= config->seeds.count; index; index--)
        link = link->next;
    return OWNER_OF(link, Node, link)->address;
}

static void tend_guide(void *owner) {
    static const LinkEvents events = {ask_guide, on_guide_down, NULL};
    Topology *topology = owner;
    if (topology->guide) {
        ask_guide(topology);
        return;
    }
    unsigned round;
    snprintf(topology->guide_address, sizeof topology->guide_address, "%s",
             next_guide(topology, &round));
    Destination destination = {.address = text_of(topology->guide_address), .attempt = round};
    topology->guide = link_open(&topology->context, LINK_GUIDE, &destination, &events, topology);
    if (!topology->guide)
        on_guide_down(topology, "out of memory or descriptors");
}

Topology *topology_new(Loop *loop, const RedisConfig *config, const TopologyEvents *events,
                       void *owner, Buffer *errors) {
    Topology *topology = calloc(1, sizeof *topology);
    LinkContext context = {loop, config, NULL};
    if (!topology)
        buffer_add(errors, TEXT("out of memory\n"));
    if (!topology || (config->secure && !(context.tls = redis_tls_new(config, errors)))) {
        free(topology);
        return NULL;
    }
    topology->context = context;
    topology->context.bodies_moved_at = &topology->bodies_moved_at;
    topology->events = events;
    topology->owner = owner;
    list_init(&topology->nodes);
    timer_init(&topology->guide_timer, loop, tend_guide, topology);
    if (config->mode == REDIS_STANDALONE)
        assign(topology, 0, SLOT_COUNT, node_at(topology, config->seeds.items[0].at));
    else
        timer_set(&topology->guide_timer, 0);
    return topology;
}
