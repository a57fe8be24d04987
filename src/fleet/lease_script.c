/* The keys and values of lease.lua. */
#include "fleet/lease_state.h"

#include "persist/record.h"

#include <stdio.h>

/* An entry's value is five numbers in hex, and then its record. */
enum {
    AT_EPOCH = ID_SIZE + GENERATION_SIZE,
    AT_NUMBER = AT_EPOCH + 16,
    AT_KEPT_FOR = AT_NUMBER + 16,
    AT_RECORD = AT_KEPT_FOR + 16,
};

/* Long enough for the instances that waited to pick it up. */
static const Time kept_least = 2 * SECOND;
/* Less than the purge log's own time in log.lua. */
static const Time kept_most = 7 * DAY;

/* Every key of one URL has the same hash tag, so a script may use them together in a Cluster. */
static void add_tag(Buffer *out, const Redis *redis, uint64_t url) {
    buffer_format(out, "%s:{" HEX_FORMAT "}:", redis->config->prefix.at, HEX(url));
}

void lease_add_key(Buffer *out, const Lease *lease, const char *kind, Key key) {
    add_tag(out, lease->leases->redis, lease->url.name);
    buffer_format(out, "%s:" KEY_FORMAT, kind, KEY_ARGS(key));
}

void command_add_generation(Command *command, const Redis *redis, uint64_t url, unsigned host) {
    add_tag(&command->text, redis, url);
    command_add_format(command, host ? "generation:%x" : "generation", host);
}

static void add_key(Command *command, const Lease *lease, const char *kind, Key key) {
    lease_add_key(&command->text, lease, kind, key);
    command_end_word(command);
}

static void start_command(Command *command, const Lease *lease, const char *action, size_t keys,
                          Key old_key) {
    const LeaseOrder *order = &lease->order;
    command_start_script(command, SCRIPT_LEASE, keys);
    add_key(command, lease, "entry", order->key);
    add_key(command, lease, "lease", order->key);
    add_key(command, lease, order->is_personal ? "personal-note" : "note", order->key);
    command_add_generation(command, lease->leases->redis, lease->url.name, 0);
    command_add_generation(command, lease->leases->redis, lease->url.name, lease->url.detail);
    if (keys > 5)
        add_key(command, lease, "entry", order->primary_key);
    if (keys > 6)
        add_key(command, lease, "lease", old_key);
    command_add(command, text_of(action));
    command_add_format(command, HEX_FORMAT, HEX(lease->token));
    command_add_format(command, "%lld",
                       (long long)(lease->leases->redis->config->lease / MILLISECOND));
    command_add(command, text_of(lease->entry_id));
}

static void add_lease_value(Command *command, const Lease *lease) {
    command_add_format(command, HEX_FORMAT "%s" HEX_FORMAT, HEX(lease->token), lease->generation,
                       HEX(lease->position));
}

static void add_announcement(Command *command, const Lease *lease, Key key) {
    BUFFER_ON_STACK(name, 256);
    lease_add_key(&name, lease, "lease", key);
    command_add_announcement(command, lease->leases->redis, buffer_text(&name));
    buffer_free(&name);
}

static Time kept_for(const Entry *entry, Time now) {
    Time time = entry ? entry_useful_until(entry) - now : 0;
    return MAX(kept_least, MIN(time, kept_most)) / MILLISECOND;
}

static void add_entry(Command *command, const Entry *entry, const char *generation,
                      Position position, Time kept) {
    if (entry) {
        buffer_format(&command->text, HEX_FORMAT "%s" HEX_FORMAT HEX_FORMAT HEX_FORMAT,
                      HEX(entry->id), generation, HEX(position.epoch), HEX(position.number),
                      HEX(kept));
        record_add(&command->text, entry, clock_now(), false);
    }
    command_end_word(command);
}

/* A list only says which key to try next, so no purge needs to reach it. */
static void add_vary_index(Command *command, const Lease *lease, const Entry *entry, Time kept) {
    Text vary = entry ? entry_part(entry, PART_VARY) : TEXT("");
    Entry *list = vary.size ? entry_new_vary_index(lease->order.primary_key, vary, entry) : NULL;
    if (list)
        list->id = digest_of(vary).high;
    add_entry(command, list, "********************************", (Position){0}, kept);
    command_add_format(command, "%lld", (long long)kept);
    entry_release(list);
}

void lease_send_look(Lease *lease) {
    Command command = {0};
    bool forgets = lease->order.purpose == LEASE_TO_CLEAR_MARKER;
    lease->position = lease->leases->position->number;
    start_command(&command, lease, forgets ? "forget_note" : "claim", 5, (Key){0});
    command_add_format(&command, HEX_FORMAT, HEX(MIN(lease->order.purged, lease->position)));
    command_add_format(&command, HEX_FORMAT, HEX(lease->position));
    command_add_format(&command, "%d", lease->order.purpose == LEASE_TO_LOOK);
    redis_send(&lease->call, &command);
}

void lease_send_renewal(Lease *lease) {
    Command command = {0};
    start_command(&command, lease, "renew", 5, (Key){0});
    add_lease_value(&command, lease);
    redis_send(&lease->call, &command);
}

void lease_send_move(Lease *lease, const Entry *entry) {
    Command command = {0};
    Key old_key = lease->order.key;
    lease->order.key = entry->node.key;
    start_command(&command, lease, "move", 7, old_key);
    add_lease_value(&command, lease);
    add_vary_index(&command, lease, entry, kept_for(entry, clock_now()));
    add_announcement(&command, lease, old_key);
    redis_send(&lease->call, &command);
}

void lease_send_settlement(Lease *lease, const Settlement *given) {
    const Settlement *settlement = given->is_purged ? &(Settlement){0} : given;
    Command command = {0};
    Time now = clock_now();
    Time kept = kept_for(settlement->entry, now);
    /* With an entry, the marker is used only if Redis refuses the entry. */
    Marker marker = settlement->entry ? (Marker){MARKER_UNSHARED, REASON_NO_MEMORY, 0, now + SECOND}
                                      : settlement->marker;
    start_command(&command, lease, "settle", 6, (Key){0});
    add_entry(&command, settlement->entry, lease->generation, settlement->position, kept);
    add_vary_index(&command, lease, settlement->entry, kept);
    add_announcement(&command, lease, lease->order.key);
    if (marker.kind)
        buffer_format(&command.text, "%d %d %s", marker.kind, marker.status,
                      reason_info[marker.reason].name);
    command_end_word(&command);
    command_add_format(&command, "%lld", (long long)MAX(1, (marker.until - now) / MILLISECOND));
    command_add_format(&command, "%d", settlement->drops_entry);
    redis_send(&lease->call, &command);
}

/* Its age comes from Redis's own countdown, so no two hosts' clocks are ever compared. */
Answer lease_read_entry(Lease *lease, const redisReply *reply) {
    Text value = reply_text(reply_item(reply, 2));
    uint64_t kept = hex_value(text_after(value, AT_KEPT_FOR));
    uint64_t left = (uint64_t)reply_number(reply_item(reply, 1));
    Answer answer = {.position = {hex_value(text_after(value, AT_EPOCH)),
                                  hex_value(text_after(value, AT_NUMBER))}};
    char old_id[ID_SIZE + 1];
    memcpy(old_id, lease->entry_id, sizeof old_id);
    snprintf(lease->entry_id, sizeof lease->entry_id, "%.*s", TEXT_ARGS(value));
    if (left <= kept && kept <= (uint64_t)(kept_most / MILLISECOND)) {
        answer.stored_at = clock_now() - (Time)(kept - left) * MILLISECOND;
        answer.entry =
            record_read(text_after(value, AT_RECORD), answer.stored_at, lease->order.url);
    }
    if (answer.entry && key_equal(answer.entry->node.key, lease->order.key)) {
        answer.kind = ANSWER_ENTRY;
        return answer;
    }
    entry_release(answer.entry);
    /* A value so broken that it cannot even be looked past must not make a loop. */
    return (Answer){.kind = strcmp(old_id, lease->entry_id) == 0 ? ANSWER_ALONE : ANSWER_NONE};
}

Answer lease_read_marker(const redisReply *reply) {
    Text value = reply_text(reply_item(reply, 2));
    int64_t kind = 0;
    int64_t status = 0;
    text_to_number(text_cut(&value, ' '), &kind);
    text_to_number(text_cut(&value, ' '), &status);
    Time left = MAX(0, MIN(reply_number(reply_item(reply, 1)), MINUTE / MILLISECOND)) * MILLISECOND;
    if (kind != MARKER_HIT_FOR_PASS && (kind != MARKER_BACK_OFF || status < 400 || status > 999))
        return (Answer){.kind = ANSWER_ALONE};
    Marker marker = {(MarkerKind)kind, reason_named(value), (int)(status % 1000),
                     clock_now() + MAX(left, 100 * MILLISECOND)};
    return (Answer){.kind = ANSWER_MARKER, .marker = marker};
}
