#include "persist/record.h"

#include "http/message.h"

#include <zlib.h>

enum { CHECKSUM_SIZE = 4, FIXED_SIZE = 62 + 4 * PART_COUNT + 4 };

/* No honest age or lifetime is longer, and sums of such cannot overflow. */
static const Time span_max = (Time)1 << 54;

uint32_t record_checksum_more(uint32_t checksum, Text bytes) {
    return (uint32_t)crc32_z(checksum, (const Bytef *)bytes.at, bytes.size);
}

uint32_t record_checksum(Text bytes) {
    return record_checksum_more(0, bytes);
}

/* All that comes before the body. */
static void add_front(Buffer *out, const Entry *entry, Time now, bool with_url) {
    Text body = blob_slice(entry->body).text;
    Text parts[PART_COUNT];
    for (Part part = 0; part < PART_COUNT; part++)
        parts[part] = part == PART_URL && !with_url ? TEXT("") : entry_part(entry, part);
    buffer_add_binary(out, RECORD_VERSION, 1);
    buffer_add_binary(out, with_url ? entry->purge_state : 0, 1);
    buffer_add_binary(out, entry->status, 2);
    buffer_add_binary(out, entry->flags, 2);
    buffer_add_binary(out, entry->node.key.high, 8);
    buffer_add_binary(out, entry->node.key.low, 8);
    buffer_add_binary(out, entry->id, 8);
    buffer_add_binary(out, (uint64_t)(now - entry->born), 8);
    buffer_add_binary(out, (uint64_t)(entry->expires - entry->born), 8);
    buffer_add_binary(out, (uint32_t)entry->stale_while_revalidate, 4);
    buffer_add_binary(out, (uint32_t)entry->stale_if_error, 4);
    buffer_add_binary(out, entry->stale_for, 4);
    buffer_add_binary(out, entry->fetch_time, 4);
    for (Part part = 0; part < PART_COUNT; part++)
        buffer_add_binary(out, parts[part].size, 4);
    buffer_add_binary(out, body.size, 4);
    for (Part part = 0; part < PART_COUNT; part++)
        buffer_add(out, parts[part]);
}

void record_add(Buffer *out, const Entry *entry, Time now, bool with_url) {
    size_t start = out->size;
    Text body = blob_slice(entry->body).text;
    buffer_reserve(out, FIXED_SIZE + entry->ends[PART_COUNT - 1] + body.size + CHECKSUM_SIZE);
    add_front(out, entry, now, with_url);
    buffer_add(out, body);
    buffer_add_binary(out, record_checksum(text_after(buffer_text(out), start)), CHECKSUM_SIZE);
}

void record_add_outline(Buffer *out, const Entry *entry, Time now, uint32_t body_checksum) {
    size_t start = out->size;
    add_front(out, entry, now, false);
    uint32_t front_checksum = record_checksum(text_after(buffer_text(out), start));
    z_off_t body_size = (z_off_t)blob_slice(entry->body).text.size;
    buffer_add_binary(out, crc32_combine(front_checksum, body_checksum, body_size), CHECKSUM_SIZE);
}

static Entry *read_text(Text content, Text url, RecordBody *body) {
    Text sizes = text_after(content, FIXED_SIZE - 4 * (PART_COUNT + 1));
    Text rest = text_after(content, FIXED_SIZE);
    Text parts[PART_COUNT];
    for (Part part = 0; part < PART_COUNT; part++) {
        size_t size = text_take_binary(&sizes, 4);
        parts[part] = text_first(rest, size);
        if (size > rest.size || size > 4 * (size_t)HEAD_SIZE_MAX ||
            (part <= PART_CODING && !block_is_valid(parts[part])))
            return NULL;
        rest = text_after(rest, size);
    }
    body->offset = content.size - rest.size;
    body->size = text_take_binary(&sizes, 4);
    body->checksum_before = record_checksum(text_first(content, body->offset));
    if (!parts[PART_URL].size)
        parts[PART_URL] = url;
    return entry_new(parts);
}

static bool read_numbers(Entry *entry, Text rest, Time written) {
    entry->purge_state = (uint8_t)text_take_binary(&rest, 1);
    entry->status = (uint16_t)text_take_binary(&rest, 2);
    entry->flags = (uint16_t)text_take_binary(&rest, 2);
    entry->node.key.high = text_take_binary(&rest, 8);
    entry->node.key.low = text_take_binary(&rest, 8);
    entry->id = text_take_binary(&rest, 8);
    Time age = (Time)text_take_binary(&rest, 8);
    Time lifetime = (Time)text_take_binary(&rest, 8);
    entry->stale_while_revalidate = (int32_t)text_take_binary(&rest, 4);
    entry->stale_if_error = (int32_t)text_take_binary(&rest, 4);
    entry->stale_for = (uint32_t)text_take_binary(&rest, 4);
    entry->fetch_time = (uint32_t)text_take_binary(&rest, 4);
    if (age < -span_max || age > span_max || lifetime < 0 || lifetime > span_max)
        return false;
    entry->born = written - age;
    entry->expires = entry->born + lifetime;
    return (entry->flags & ENTRY_IS_VARY_INDEX) || (entry->status >= 200 && entry->status <= 999);
}

Entry *record_read_outline(Text outline, Time written, Text url, RecordBody *body) {
    if (outline.size < FIXED_SIZE + CHECKSUM_SIZE || outline.at[0] < 1 ||
        outline.at[0] > RECORD_VERSION)
        return NULL;
    Text content = text_first(outline, outline.size - CHECKSUM_SIZE);
    Text checksum = text_after(outline, content.size);
    body->checksum_after = (uint32_t)text_take_binary(&checksum, CHECKSUM_SIZE);
    Entry *entry = read_text(content, url, body);
    if (entry && read_numbers(entry, text_after(content, 1), written))
        return entry;
    entry_release(entry);
    return NULL;
}

Entry *record_read(Text record, Time written, Text url) {
    RecordBody body;
    Entry *entry = record_read_outline(record, written, url, &body);
    if (!entry)
        return NULL;
    Text bytes = text_after(text_first(record, record.size - CHECKSUM_SIZE), body.offset);
    if (bytes.size == body.size &&
        record_checksum_more(body.checksum_before, bytes) == body.checksum_after &&
        (!bytes.size || (entry->body = blob_of(bytes))))
        return entry;
    entry_release(entry);
    return NULL;
}
