#include "origin/response.h"

#include "origin/trailers.h"

#include <openssl/crypto.h>

enum { CHUNK_LINE_SIZE_MAX = 16 * 1024 };

static const char bad_head[] = "its head is malformed, or over 64 KB or 256 fields";
static const char not_http[] = "it does not speak HTTP";
static const char bad_chunk[] = "its chunks are malformed";

static ResponsePart fail(ResponseReader *reader, const char *fault) {
    reader->state = RESPONSE_BROKEN;
    reader->fault = fault;
    return RESPONSE_NOTHING;
}

/* Lines and blocks of lines */

static Text next_line(Text *rest) {
    Text line = text_cut(rest, '\n');
    line.size -= line.size && line.at[line.size - 1] == '\r';
    return line;
}

static size_t find_line_end(Text text, size_t from) {
    const char *end = from < text.size ? memchr(text.at + from, '\n', text.size - from) : NULL;
    return end ? (size_t)(end - text.at) + 1 : 0;
}

/* The size up to and with the first empty line that ends after `from`, or 0. */
static size_t find_block_end(Text text, size_t from) {
    for (size_t end = from; (end = find_line_end(text, end));) {
        size_t start = end - 1 - (end > 1 && text.at[end - 2] == '\r');
        if (!start || text.at[start - 1] == '\n')
            return end;
    }
    return 0;
}

/* For a whole block. One pass without an early way out becomes vector code; one for each line does
 * not. */
static bool has_control(Text block) {
    const unsigned char *at = (const unsigned char *)block.at;
    unsigned char found = 0;
    for (size_t i = 1; i < block.size; i++) {
        unsigned char c = at[i - 1];
        bool ends_line = (c == '\n') | ((c == '\r') & (at[i] == '\n'));
        found |= (unsigned char)(((c < ' ') & (c != '\t') & !ends_line) | (c == 0x7f));
    }
    return found;
}

/* Gives a whole line or block, or nothing yet. Only what comes in pieces is copied. */
static Text gather(ResponseReader *reader, Text *input, size_t (*find_end)(Text, size_t),
                   size_t size_max) {
    Buffer *held = &reader->held;
    size_t earlier = held->size;
    Text text = text_first(*input, size_max - earlier);
    if (earlier) {
        buffer_add(held, text);
        text = buffer_text(held);
    }
    size_t end = find_end(text, earlier);
    if (end) {
        *input = text_after(*input, end - earlier);
        held->size = 0;
        return text_first(text, end);
    }
    if (!earlier)
        buffer_add(held, text);
    *input = TEXT("");
    if (held->failed || held->size >= size_max)
        fail(reader, find_end == find_line_end ? bad_chunk : bad_head);
    return TEXT("");
}

static Text gather_block(ResponseReader *reader, Text *input) {
    Text block = gather(reader, input, find_block_end, HEAD_SIZE_MAX - reader->head_size);
    reader->head_size += block.size;
    return block;
}

/* Fields */

static bool frames_body(const Field *field) {
    return field->id == FIELD_CONTENT_LENGTH || field->id == FIELD_TRANSFER_ENCODING;
}

/* RFC 9112 5.2. There is room for the whole block, so earlier values stay where they are. */
static bool unfold(Buffer *unfolded, size_t block_size, Field *field, Text line) {
    if (frames_body(field) || (!unfolded->size && !buffer_reserve(unfolded, block_size)))
        return false;
    if (!unfolded->size || field->value.at + field->value.size != unfolded->at + unfolded->size) {
        char *start = unfolded->at + unfolded->size;
        buffer_add(unfolded, field->value);
        field->value.at = start;
    }
    line = text_trim(line);
    buffer_add(unfolded, field->value.size && line.size ? TEXT(" ") : TEXT(""));
    buffer_add(unfolded, line);
    field->value.size = (size_t)(unfolded->at + unfolded->size - field->value.at);
    return true;
}

/* RFC 9112 5.1 has a proxy drop the space before a colon, but not every hop before us will have. */
static bool add_field(Fields *fields, Text line) {
    size_t size = line.size;
    Text typed = text_cut(&line, ':');
    Text name = text_trim(typed);
    return typed.size < size && text_is_token(name) && fields_add(fields, name, text_trim(line)) &&
           (name.size == typed.size || !frames_body(&fields->items[fields->count - 1]));
}

static bool read_fields(ResponseReader *reader, Text block, Fields *fields) {
    *fields = (Fields){.items = fields->items};
    buffer_clear(&reader->unfolded);
    for (Text rest = block, line; (line = next_line(&rest)).size;) {
        bool is_folded = line.at[0] == ' ' || line.at[0] == '\t';
        if (is_folded ? !fields->count || !unfold(&reader->unfolded, block.size,
                                                  &fields->items[fields->count - 1], line)
                      : !add_field(fields, line))
            return false;
    }
    return true;
}

/* The head */

/* False if the fields frame the body in more than one way, or in one that we do not know. */
static bool find_length(const Fields *fields, int64_t *length) {
    *length = LENGTH_UNKNOWN;
    if (fields_have(fields, FIELD_TRANSFER_ENCODING))
        return fields_count(fields, FIELD_TRANSFER_ENCODING) == 1 &&
               text_like(fields_get(fields, FIELD_TRANSFER_ENCODING), TEXT("chunked"));
    FIELDS_EACH (field, fields) {
        if (field->id != FIELD_CONTENT_LENGTH)
            continue;
        for (Text rest = field->value, item; list_next_item(&rest, &item);) {
            int64_t number;
            if (!text_to_number(item, &number) || number == INT64_MAX ||
                (*length != LENGTH_UNKNOWN && number != *length))
                return false;
            *length = number;
        }
    }
    return *length != LENGTH_UNKNOWN || !fields_have(fields, FIELD_CONTENT_LENGTH);
}

static Time find_idle_limit(const Fields *fields) {
    Text rest = fields_have(fields, FIELD_HOP_BY_HOP) ? fields_get_named(fields, TEXT("keep-alive"))
                                                      : TEXT("");
    int64_t seconds;
    for (Text item; list_next_item(&rest, &item);)
        if (text_like(text_trim(text_cut(&item, '=')), TEXT("timeout")) &&
            text_to_number(text_unquote(text_trim(item)), &seconds))
            return MIN(seconds, DAY / SECOND) * SECOND;
    return 0;
}

/* After a head that contradicts itself, nobody can be sure where the next response starts. */
static bool keeps_alive(const ResponseReader *reader, Text version, const Fields *fields) {
    bool is_chunked = fields_have(fields, FIELD_TRANSFER_ENCODING);
    if (fields_have_item(fields, FIELD_CONNECTION, TEXT("close")) ||
        (is_chunked && fields_have(fields, FIELD_CONTENT_LENGTH)) ||
        (reader->status == 204 && (is_chunked || reader->length > 0)))
        return false;
    return text_equal(version, TEXT("HTTP/1.1")) ||
           (!is_chunked && fields_have_item(fields, FIELD_CONNECTION, TEXT("keep-alive")));
}

static Omission find_omission(const ResponseReader *reader, const Fields *fields) {
    if (reader->status == 304)
        return reader->length > 0 || fields_have(fields, FIELD_TRANSFER_ENCODING) ? OMISSION_FOR_304
                                                                                  : OMISSION_NONE;
    return reader->is_for_head && reader->length && status_has_body(reader->status)
               ? OMISSION_FOR_HEAD
               : OMISSION_NONE;
}

static ResponsePart start_body(ResponseReader *reader, Text version, const Fields *fields) {
    if (reader->status == 101 && !reader->may_upgrade)
        return fail(reader, "it switched protocols unasked");
    if (!find_length(fields, &reader->length))
        return fail(reader, "its Content-Length or Transfer-Encoding is ambiguous");
    reader->keeps_alive = keeps_alive(reader, version, fields);
    reader->omission = find_omission(reader, fields);
    reader->idle_limit = find_idle_limit(fields);
    if (!status_has_body(reader->status))
        reader->length = reader->status == 101 ? LENGTH_UNKNOWN : 0;
    reader->left = reader->length;
    if (!reader->length || reader->is_for_head)
        reader->state = RESPONSE_ENDED;
    else if (reader->length != LENGTH_UNKNOWN)
        reader->state = RESPONSE_IN_SIZED_BODY;
    else if (fields_have(fields, FIELD_TRANSFER_ENCODING) && reader->status != 101)
        reader->state = RESPONSE_AT_CHUNK_SIZE;
    else
        reader->state = RESPONSE_IN_OPEN_BODY;
    reader->keeps_alive &= reader->state != RESPONSE_IN_OPEN_BODY;
    return RESPONSE_HEAD;
}

/* Some origins end a body with a line break that its length does not count. */
static void skip_line_breaks(ResponseReader *reader, Text *input) {
    while (!reader->held.size && input->size && char_is_one_of(input->at[0], "\r\n") &&
           reader->head_size < HEAD_SIZE_MAX) {
        *input = text_after(*input, 1);
        reader->head_size++;
    }
}

static ResponsePart read_head(ResponseReader *reader, Text *input, Fields *fields) {
    skip_line_breaks(reader, input);
    Text block = gather_block(reader, input);
    Text start = block.size ? block : buffer_text(&reader->held);
    if (!text_starts(TEXT("HTTP/"), text_first(start, strlen("HTTP/"))))
        return fail(reader, not_http);
    if (!block.size)
        return RESPONSE_NOTHING;
    bool is_clean = !has_control(block);
    Text line = next_line(&block);
    Text version = text_cut(&line, ' ');
    int64_t status;
    if (!is_clean || !text_to_number(text_cut(&line, ' '), &status) || status < 100 ||
        status > 999 || !read_fields(reader, block, fields))
        return fail(reader, bad_head);
    reader->status = (int)status;
    return status < 200 && status != 101 ? RESPONSE_INTERIM : start_body(reader, version, fields);
}

/* The body */

static ResponsePart read_data(ResponseReader *reader, Text *input, Text *data) {
    bool is_open = reader->state == RESPONSE_IN_OPEN_BODY;
    *data = is_open ? *input : text_first(*input, (size_t)reader->left);
    *input = text_after(*input, data->size);
    if (!is_open && !(reader->left -= (int64_t)data->size))
        reader->state = reader->state == RESPONSE_IN_CHUNK ? RESPONSE_AT_CHUNK_END : RESPONSE_ENDED;
    return RESPONSE_DATA;
}

static bool read_chunk_size(Text line, int64_t *size) {
    Text digits = text_trim(text_cut(&line, ';'));
    *size = 0;
    for (size_t i = 0; i < digits.size; i++) {
        int digit = OPENSSL_hexchar2int((unsigned char)digits.at[i]);
        if (digit < 0 || *size > INT64_MAX / 16)
            return false;
        *size = *size * 16 + digit;
    }
    return digits.size > 0;
}

static void read_chunk_line(ResponseReader *reader, Text *input) {
    Text line = gather(reader, input, find_line_end, CHUNK_LINE_SIZE_MAX);
    if (!line.size)
        return;
    if (reader->state == RESPONSE_AT_CHUNK_END && !text_trim(line).size)
        reader->state = RESPONSE_AT_CHUNK_SIZE;
    else if (reader->state == RESPONSE_AT_CHUNK_SIZE && read_chunk_size(line, &reader->left))
        reader->state = reader->left ? RESPONSE_IN_CHUNK : RESPONSE_IN_TRAILERS;
    else
        fail(reader, bad_chunk);
}

static void read_trailers(ResponseReader *reader, Text *input, Fields *fields) {
    Text block = gather_block(reader, input);
    if (!block.size)
        return;
    if (has_control(block) || !read_fields(reader, block, fields)) {
        fail(reader, "its trailers are malformed");
        return;
    }
    FIELDS_EACH (field, fields)
        trailers_add(&reader->trailers, field->name, field->value);
    if (reader->trailers.failed)
        buffer_free(&reader->trailers);
    reader->state = RESPONSE_ENDED;
}

ResponsePart response_read(ResponseReader *reader, Text *input, Fields *fields, Text *data) {
    while (input->size) {
        switch (reader->state) {
        case RESPONSE_IN_HEAD:
            return read_head(reader, input, fields);
        case RESPONSE_IN_SIZED_BODY:
        case RESPONSE_IN_OPEN_BODY:
        case RESPONSE_IN_CHUNK:
            return read_data(reader, input, data);
        case RESPONSE_AT_CHUNK_SIZE:
        case RESPONSE_AT_CHUNK_END:
            read_chunk_line(reader, input);
            break;
        case RESPONSE_IN_TRAILERS:
            read_trailers(reader, input, fields);
            break;
        case RESPONSE_ENDED:
        case RESPONSE_BROKEN:
            return RESPONSE_NOTHING;
        }
    }
    return RESPONSE_NOTHING;
}

bool response_is_stray(const ResponseReader *reader) {
    return !reader->status && reader->fault == not_http;
}

void response_take_close(ResponseReader *reader) {
    reader->keeps_alive = false;
    if (reader->state == RESPONSE_IN_OPEN_BODY)
        reader->state = RESPONSE_ENDED;
    else if (reader->state == RESPONSE_IN_HEAD && !reader->held.size)
        fail(reader, "it closed the connection without an answer");
    else if (reader->state < RESPONSE_ENDED)
        fail(reader, "its response was cut short");
}

void response_free(ResponseReader *reader) {
    buffer_free(&reader->held);
    buffer_free(&reader->unfolded);
    buffer_free(&reader->trailers);
}
