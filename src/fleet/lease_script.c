#include "fleet/lease_script.h"

#include "base/random.h"
#include "fleet/leases.h"

/* An entry's value is five numbers in hex, and then its record. */
enum {
    AT_EPOCH = 3 * HEX_SIZE,
    AT_NUMBER = AT_EPOCH + HEX_SIZE,
    AT_KEPT_FOR = AT_NUMBER + HEX_SIZE,
    AT_RECORD = AT_KEPT_FOR + HEX_SIZE,
};

/* How many of the script's keys an action uses. */
enum { KEYS_TO_LOOK = 6, KEYS_TO_HOLD = 8, KEYS_TO_MOVE = 9 };

/* Less than the purge log's own time in log.lua. */
static const Time kept_most = 7 * DAY;

static Echo echo_of(Text text) {
    Echo echo = {.size = (uint8_t)MIN(text.size, sizeof echo.at)};
    text_place(&(char *){echo.at}, text_first(text, echo.size));
    return echo;
}

static Text echo_text(const Echo *echo) {
    return (Text){echo->at, echo->size};
}

Claim claim_of(const Redis *redis, const LeaseOrder *order) {
    BUFFER_ON_STACK(id, HEX_SIZE);
    hex_add(&id, order->known_id);
    return (Claim){.redis = redis,
                   .order = *order,
                   .url = purge_of(PURGE_URL, order->url, false),
                   .token = random_number(),
                   .entry_id = echo_of(buffer_text(&id))};
}

/* Keys */

/* Every key of one URL has the same hash tag, so a script may use them together in a Cluster. */
static void start_key(Buffer *out, const Redis *redis, uint64_t url, const char *kind) {
    buffer_add(out, redis->config->prefix);
    buffer_add(out, TEXT(":{"));
    hex_add(out, url);
    buffer_add(out, TEXT("}:"));
    buffer_add(out, text_of(kind));
}

static void add_key(Buffer *out, const Claim *claim, const char *kind, Key key) {
    start_key(out, claim->redis, claim->url.name, kind);
    buffer_add_char(out, ':');
    hex_add(out, key.high);
    hex_add(out, key.low);
}

void claim_add_key(Buffer *out, const Claim *claim, const char *kind) {
    add_key(out, claim, kind, claim->order.key);
}

void claim_add_upload_key(Buffer *out, const Claim *claim) {
    start_key(out, claim->redis, claim->url.name, "upload:");
    hex_add(out, claim->token);
}

void command_add_generation(Command *command, const Redis *redis, uint64_t url, unsigned host) {
    start_key(&command->text, redis, url, "generation");
    if (host)
        buffer_format(&command->text, ":%x", host);
    command_end_word(command);
}

static void add_key_word(Command *command, const Claim *claim, const char *kind, Key key) {
    add_key(&command->text, claim, kind, key);
    command_end_word(command);
}

/* Commands */

static void add_keys(Command *command, const Claim *claim, size_t count) {
    const LeaseOrder *order = &claim->order;
    command->key_count = count;
    add_key_word(command, claim, "entry", order->key);
    add_key_word(command, claim, "lease", order->key);
    add_key_word(command, claim, order->is_personal ? "personal-note" : "note", order->key);
    command_add_generation(command, claim->redis, claim->url.name, 0);
    command_add_generation(command, claim->redis, claim->url.name, claim->url.detail);
    add_key_word(command, claim, "handover", order->key);
    if (count == KEYS_TO_LOOK)
        return;
    add_key_word(command, claim, "entry", order->primary_key);
    claim_add_upload_key(&command->text, claim);
    command_end_word(command);
}

static void add_action(Command *command, const Claim *claim, const char *action) {
    command_add(command, text_of(action));
    command_add_hex(command, claim->token);
    command_add(command, echo_text(&claim->entry_id));
}

static void add_lease_value(Command *command, const Claim *claim) {
    hex_add(&command->text, claim->token);
    buffer_add(&command->text, echo_text(&claim->generation));
    command_add_hex(command, claim->position.number);
}

static void add_announcement(Command *command, const Claim *claim, Key key) {
    BUFFER_ON_STACK(name, 256);
    add_key(&name, claim, "lease", key);
    command_add_announcement(command, claim->redis, buffer_text(&name));
    buffer_free(&name);
}

/* In milliseconds: long enough for the instances that waited to pick it up, at 1 MB a second. */
static Time kept_least(const Entry *entry) {
    return 2000 + (entry ? (Time)blob_slice(entry->body).text.size / 1000 : 0);
}

static Time kept_for(const Entry *entry, Time least, Time now) {
    Time useful = entry ? entry_useful_until(entry) - now : 0;
    return MAX(least, MIN(useful, kept_most) / MILLISECOND);
}

static void add_header(Buffer *out, const Entry *entry, Text generation, Position position,
                       Time kept) {
    hex_add(out, entry->id);
    buffer_add(out, generation);
    hex_add(out, position.epoch);
    hex_add(out, position.number);
    hex_add(out, (uint64_t)kept);
}

/* A list only says which key to try next, so no purge needs to reach it. */
static void add_vary_index(Command *command, const Claim *claim, const Entry *entry, Time least,
                           Time now) {
    Time kept = kept_for(entry, least, now);
    Text vary = entry ? entry_part(entry, PART_VARY) : TEXT("");
    Entry *list = vary.size ? entry_new_vary_index(claim->order.primary_key, vary, entry) : NULL;
    if (list) {
        list->id = digest_of(vary).high;
        add_header(&command->text, list, TEXT("********************************"), (Position){0},
                   kept);
        record_add(&command->text, list, now, false);
    }
    command_end_word(command);
    command_add_number(command, kept);
    entry_release(list);
}

void claim_look(Claim *claim, Command *command, Position position) {
    const LeaseOrder *order = &claim->order;
    claim->position = position;
    add_keys(command, claim, KEYS_TO_LOOK);
    add_action(command, claim, order->purpose == LEASE_TO_CLEAR_MARKER ? "forget_note" : "claim");
    command_add_hex(command, MIN(order->purged, position.number));
    command_add_hex(command, position.number);
    command_add_number(command, order->purpose == LEASE_TO_LOOK);
    if (!claim->handover_id.size)
        return;
    command_add(command, text_first(echo_text(&claim->handover_id), HEX_SIZE));
    command_add_hex(command, position.epoch);
    /* A purge of our own is applied before the log has caught up with it. */
    command_add_hex(command, MAX(order->since, order->purged));
}

void claim_renew(const Claim *claim, Command *command) {
    add_keys(command, claim, KEYS_TO_HOLD);
    add_action(command, claim, "renew");
    add_lease_value(command, claim);
}

void claim_move(const Claim *claim, Command *command, const Entry *entry, Key old_key,
                bool is_lost) {
    add_keys(command, claim, KEYS_TO_MOVE);
    add_key_word(command, claim, "lease", old_key);
    add_action(command, claim, "move");
    add_lease_value(command, claim);
    /* The entry's worker is still receiving its body, so that must not be looked at. */
    add_vary_index(command, claim, entry, kept_least(NULL), clock_now());
    add_announcement(command, claim, old_key);
    command_add_number(command, is_lost);
}

void claim_start_upload(const Claim *claim, Command *command) {
    add_keys(command, claim, KEYS_TO_HOLD);
    add_action(command, claim, "start_upload");
}

static void add_entry(Command *command, const Claim *claim, const Settlement *settlement,
                      const Shipment *upload, Time now) {
    const Entry *entry = settlement->entry;
    if (entry) {
        add_header(&command->text, entry, echo_text(&claim->generation), settlement->position,
                   kept_for(entry, kept_least(entry), now));
        if (upload)
            record_add_outline(&command->text, entry, now, upload->checksum);
        else
            record_add(&command->text, entry, now, false);
    }
    command_end_word(command);
    command_add_number(command, upload ? (int64_t)upload->pieces_done : 0);
}

static void add_marker(Command *command, Marker marker, Time now) {
    if (marker.kind) {
        buffer_add_number(&command->text, marker.kind);
        buffer_add_char(&command->text, ' ');
        buffer_add_number(&command->text, marker.status);
        buffer_add_char(&command->text, ' ');
        buffer_add(&command->text, text_of(reason_info[marker.reason].name));
    }
    command_end_word(command);
    command_add_number(command, MAX(1, (marker.until - now) / MILLISECOND));
}

void claim_settle(const Claim *claim, Command *command, const Settlement *settlement,
                  const Shipment *upload) {
    Time now = clock_now();
    add_keys(command, claim, KEYS_TO_HOLD);
    add_action(command, claim, "settle");
    add_entry(command, claim, settlement, upload, now);
    command_add_number(command, settlement->is_purged);
    command_add_number(command, kept_least(settlement->entry));
    add_vary_index(command, claim, settlement->entry, kept_least(settlement->entry), now);
    add_announcement(command, claim, claim->order.key);
    add_marker(command, settlement->marker, now);
    command_add_number(command, settlement->drops_entry);
}

/* Replies */

/* Its age comes from Redis's own countdown, so no two hosts' clocks are ever compared. */
static Finding read_entry(Claim *claim, const redisReply *reply, bool is_handed_over) {
    Text value = reply_text(reply_item(reply, 2));
    Text record = text_after(value, AT_RECORD);
    Text apart = reply_text(reply_item(reply, 3));
    uint64_t kept = hex_value(text_after(value, AT_KEPT_FOR));
    uint64_t left = (uint64_t)reply_number(reply_item(reply, 1));
    *(is_handed_over ? &claim->handover_id : &claim->entry_id) =
        echo_of(text_first(value, HEX_SIZE));
    if (left > kept || kept > (uint64_t)(kept_most / MILLISECOND))
        return (Finding){.kind = FOUND_DAMAGE};
    Finding finding = {.kind = apart.size ? FOUND_OUTLINE : FOUND_ANSWER,
                       .read = text_equal(apart, TEXT("list")) ? READ_LIST : READ_STRING};
    Time stored_at = clock_now() - (Time)(kept - left) * MILLISECOND;
    Entry *entry = apart.size
                       ? record_read_outline(record, stored_at, claim->order.url, &finding.body)
                       : record_read(record, stored_at, claim->order.url);
    if (!entry || !key_equal(entry->node.key, claim->order.key) ||
        (apart.size && !finding.body.size)) {
        entry_release(entry);
        return (Finding){.kind = FOUND_DAMAGE};
    }
    finding.body.offset += AT_RECORD;
    finding.answer = (Answer){.kind = ANSWER_ENTRY,
                              .entry = entry,
                              .position = {hex_value(text_after(value, AT_EPOCH)),
                                           hex_value(text_after(value, AT_NUMBER))},
                              .stored_at = stored_at,
                              .is_handed_over = is_handed_over};
    return finding;
}

static Answer read_marker(const redisReply *reply) {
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

Finding claim_read_look(Claim *claim, const redisReply *reply) {
    Text result = reply_text(reply_item(reply, 0));
    int64_t number = reply_number(reply_item(reply, 1));
    if (text_equal(result, TEXT("lease"))) {
        claim->generation = echo_of(reply_text(reply_item(reply, 2)));
        claim->entry_id = echo_of(reply_text(reply_item(reply, 3)));
        return (Finding){.answer = {.kind = ANSWER_LEASE, .is_last_try = number != 0}};
    }
    if (text_equal(result, TEXT("busy"))) {
        claim->handover_id = echo_of(reply_text(reply_item(reply, 2)));
        return (Finding){.kind = FOUND_HOLDER,
                         .lease_left = MAX(0, MIN(number, INT32_MAX)) * MILLISECOND};
    }
    if (text_equal(result, TEXT("entry")) || text_equal(result, TEXT("handover")))
        return read_entry(claim, reply, text_equal(result, TEXT("handover")));
    if (text_equal(result, TEXT("marker")))
        return (Finding){.answer = read_marker(reply)};
    return (Finding){.answer.kind =
                         text_equal(result, TEXT("nothing")) ? ANSWER_NOTHING : ANSWER_ALONE};
}

bool claim_read_loss(Claim *claim, const redisReply *reply) {
    if (reply_item(reply, 1))
        claim->entry_id = echo_of(reply_text(reply_item(reply, 1)));
    return text_equal(reply_text(reply), TEXT("lost"));
}
