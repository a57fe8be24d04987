/* The keys and values of lease.lua. */
#include "fleet/claim_state.h"

#include "cache/record.h"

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
static void add_tag(Buffer *out, const Fleet *fleet, uint64_t url) {
    buffer_format(out, "%s:{" HEX_FORMAT "}:", fleet->redis.config->prefix.at, HEX(url));
}

void lease_add_key(Buffer *out, const Claim *claim, const char *kind, Key key) {
    add_tag(out, claim->fleet, claim->url.name);
    buffer_format(out, "%s:" KEY_FORMAT, kind, KEY_ARGS(key));
}

void command_add_generation_key(Command *command, const Fleet *fleet, uint64_t url, unsigned host) {
    add_tag(&command->text, fleet, url);
    command_add_format(command, host ? "generation:%x" : "generation", host);
}

static void add_key(Command *command, const Claim *claim, const char *kind, Key key) {
    lease_add_key(&command->text, claim, kind, key);
    command_end_word(command);
}

static void start_command(Command *command, const Claim *claim, const char *action, size_t keys,
                          Key old_key) {
    const ClaimOrder *order = &claim->order;
    command_start_script(command, SCRIPT_LEASE, keys);
    add_key(command, claim, "entry", order->key);
    add_key(command, claim, "lease", order->key);
    add_key(command, claim, order->is_personal ? "personal-note" : "note", order->key);
    command_add_generation_key(command, claim->fleet, claim->url.name, 0);
    command_add_generation_key(command, claim->fleet, claim->url.name, claim->url.detail);
    if (keys > 5)
        add_key(command, claim, "entry", order->ask_key);
    if (keys > 6)
        add_key(command, claim, "lease", old_key);
    command_add(command, text_of(action));
    command_add_format(command, HEX_FORMAT, HEX(claim->token));
    command_add_format(command, "%lld",
                       (long long)(claim->fleet->redis.config->lease / MILLISECOND));
    command_add(command, text_of(claim->entry_id));
}

static void add_lease_value(Command *command, const Claim *claim) {
    command_add_format(command, HEX_FORMAT "%s" HEX_FORMAT, HEX(claim->token), claim->generation,
                       HEX(claim->position));
}

static void add_announcement(Command *command, const Claim *claim, Key key) {
    BUFFER_ON_STACK(lease, 256);
    lease_add_key(&lease, claim, "lease", key);
    command_add_announcement(command, &claim->fleet->redis, buffer_text(&lease));
    buffer_free(&lease);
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
static void add_vary_list(Command *command, const Claim *claim, const Entry *entry, Time kept) {
    Text vary = entry ? entry_part(entry, PART_VARY) : TEXT("");
    Entry *list = vary.size ? entry_new_signpost(claim->order.ask_key, vary, entry) : NULL;
    if (list)
        list->id = digest_of(vary).high;
    add_entry(command, list, "********************************", (Position){0}, kept);
    command_add_format(command, "%lld", (long long)kept);
    entry_release(list);
}

void lease_send_look(Claim *claim) {
    Command command = {0};
    bool forgets = claim->order.purpose == CLAIM_TO_FORGET_NOTE;
    claim->position = claim->fleet->follower.position.number;
    start_command(&command, claim, forgets ? "forget_note" : "claim", 5, (Key){0});
    command_add_format(&command, HEX_FORMAT, HEX(MIN(claim->order.purged, claim->position)));
    command_add_format(&command, HEX_FORMAT, HEX(claim->position));
    command_add_format(&command, "%d", claim->order.purpose == CLAIM_TO_LOOK);
    redis_send(&claim->call, &command);
}

void lease_send_renewal(Claim *claim) {
    Command command = {0};
    start_command(&command, claim, "renew", 5, (Key){0});
    add_lease_value(&command, claim);
    redis_send(&claim->call, &command);
}

void lease_send_move(Claim *claim, const Entry *entry) {
    Command command = {0};
    Key old_key = claim->order.key;
    claim->order.key = entry->node.key;
    start_command(&command, claim, "move", 7, old_key);
    add_lease_value(&command, claim);
    add_vary_list(&command, claim, entry, kept_for(entry, clock_now()));
    add_announcement(&command, claim, old_key);
    redis_send(&claim->call, &command);
}

void lease_send_settlement(Claim *claim, const Settlement *settlement) {
    Command command = {0};
    Time now = clock_now();
    Time kept = kept_for(settlement->entry, now);
    /* With an entry, the note is used only if Redis refuses the entry. */
    Note note = settlement->entry ? (Note){NOTE_ALONE, REASON_NO_MEMORY, 0, now + SECOND}
                                  : settlement->note;
    start_command(&command, claim, "settle", 6, (Key){0});
    add_entry(&command, settlement->entry, claim->generation, settlement->position, kept);
    add_vary_list(&command, claim, settlement->entry, kept);
    add_announcement(&command, claim, claim->order.key);
    if (note.kind)
        buffer_format(&command.text, "%d %d %s", note.kind, note.status,
                      reason_info[note.reason].name);
    command_end_word(&command);
    command_add_format(&command, "%lld", (long long)MAX(1, (note.until - now) / MILLISECOND));
    command_add_format(&command, "%d", settlement->drops_entry);
    redis_send(&claim->call, &command);
}

/* Its age comes from Redis's own countdown, so no two hosts' clocks are ever compared. */
Answer lease_read_entry(Claim *claim, const redisReply *reply) {
    Text value = reply_text(reply_item(reply, 2));
    uint64_t kept = hex_value(text_after(value, AT_KEPT_FOR));
    uint64_t left = (uint64_t)reply_number(reply_item(reply, 1));
    Answer answer = {.position = {hex_value(text_after(value, AT_EPOCH)),
                                  hex_value(text_after(value, AT_NUMBER))}};
    char old_id[ID_SIZE + 1];
    memcpy(old_id, claim->entry_id, sizeof old_id);
    snprintf(claim->entry_id, sizeof claim->entry_id, "%.*s", TEXT_ARGS(value));
    if (left <= kept && kept <= (uint64_t)(kept_most / MILLISECOND)) {
        answer.stored_at = clock_now() - (Time)(kept - left) * MILLISECOND;
        answer.entry =
            record_read(text_after(value, AT_RECORD), answer.stored_at, claim->order.url);
    }
    if (answer.entry && key_equal(answer.entry->node.key, claim->order.key)) {
        answer.kind = ANSWER_ENTRY;
        return answer;
    }
    entry_release(answer.entry);
    /* A value so broken that it cannot even be looked past must not make a loop. */
    return (Answer){.kind = strcmp(old_id, claim->entry_id) == 0 ? ANSWER_ALONE : ANSWER_NONE};
}

Answer lease_read_note(const redisReply *reply) {
    Text value = reply_text(reply_item(reply, 2));
    int64_t kind = 0;
    int64_t status = 0;
    text_to_number(text_cut(&value, ' '), &kind);
    text_to_number(text_cut(&value, ' '), &status);
    Time left = MAX(0, MIN(reply_number(reply_item(reply, 1)), MINUTE / MILLISECOND)) * MILLISECOND;
    if (kind != NOTE_PASS && (kind != NOTE_RESTING || status < 400 || status > 999))
        return (Answer){.kind = ANSWER_ALONE};
    Note note = {(NoteKind)kind, reason_named(value), (int)(status % 1000),
                 clock_now() + MAX(left, 100 * MILLISECOND)};
    return (Answer){.kind = ANSWER_NOTE, .note = note};
}
