/* An origin's bytes, to a response that is the same however they are split, and from its head to an
 * entry, a revalidation and a record. */
#include "fuzz/common.h"

#include "cache/invalidation.h"
#include "encoding/coding.h"
#include "origin/response.h"
#include "persist/record.h"
#include "policy/revalidation.h"
#include "policy/storing.h"
#include "route/mapping.h"

static void take_head(const ResponseReader *head, Fields fields, Text body) {
    FIELDS_ON_STACK(update);
    Buffer out = {0};
    Buffer locations = {0};
    Intake intake = {fuzz_ask(), .status = head->status, .fields = &fields, .now = DAY,
                     .wall = 20000 * DAY};
    intake.length = head->length;
    invalidation_add_write(&out, intake.request, head->status, &fields);
    mapping_rewrite_locations(&fields, intake.request->route, &locations);
    Verdict verdict = intake_judge(&intake, &out);
    revalidation_merge(&update, verdict.entry);
    buffer_clear(&out);
    record_add(&out, verdict.entry, DAY, true);
    Entry *copy = record_read(buffer_text(&out), DAY, TEXT(""));
    assert(copy || verdict.refusal);
    entry_release(copy);
    entry_release(verdict.entry);
    blob_release(coding_decompress(body, 1 << 16));
    buffer_free(&out);
    buffer_free(&locations);
}

/* Adds all that the reader makes of the input to `seen`. */
static void read_in_pieces(Text input, size_t piece_size, Buffer *seen) {
    ResponseReader reader = {.is_for_head = input.size % 7 == 0, .may_upgrade = input.size % 2};
    FIELDS_ON_STACK(fields);
    size_t unread = 0;
    for (Text rest = input, data; rest.size; rest = text_after(rest, piece_size)) {
        Text piece = text_first(rest, piece_size);
        for (ResponsePart part; (part = response_read(&reader, &piece, &fields, &data));) {
            size_t start = seen->size;
            if (part == RESPONSE_DATA) {
                buffer_add(seen, data);
                continue;
            }
            FIELDS_EACH (field, &fields)
                block_add(seen, field->name, field->value);
            assert(block_is_valid(text_after(buffer_text(seen), start)));
            if (part == RESPONSE_HEAD && piece_size == SIZE_MAX)
                take_head(&reader, fields, piece);
        }
        unread += piece.size;
    }
    if (reader.state == RESPONSE_ENDED)
        buffer_format(seen, "%zu %d", unread, reader.keeps_alive);
    response_take_close(&reader);
    assert(block_is_valid(buffer_text(&reader.trailers)));
    buffer_add(seen, buffer_text(&reader.trailers));
    buffer_format(seen, "%d %d", reader.status, reader.state);
    response_free(&reader);
}

void fuzz(Text input) {
    Buffer whole = {0};
    Buffer split = {0};
    read_in_pieces(input, SIZE_MAX, &whole);
    read_in_pieces(input, 1 + input.size % 5, &split);
    assert(text_equal(buffer_text(&whole), buffer_text(&split)));
    buffer_free(&whole);
    buffer_free(&split);
}
