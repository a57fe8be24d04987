/* An origin's head, from its lines to an entry, a revalidation and a record. */
#include "fuzz/common.h"

#include "cache/invalidation.h"
#include "encoding/coding.h"
#include "origin/head.h"
#include "persist/record.h"
#include "policy/storing.h"
#include "route/mapping.h"

static void take_head(const ResponseHead *head, Text body) {
    FIELDS_ON_STACK(fields);
    FIELDS_ON_STACK(update);
    Buffer out = {0};
    Buffer locations = {0};
    Intake intake = {fuzz_ask(), .status = head->status, .fields = &fields, .now = DAY,
                     .wall = 20000 * DAY};
    assert(block_is_valid(buffer_text(&head->block)));
    if (!fields_add_block(&fields, buffer_text(&head->block)) ||
        !response_find_length(&fields, &intake.length))
        return;
    invalidation_add_write(&out, intake.request, head->status, &fields);
    mapping_rewrite_locations(&fields, intake.request->route, &locations);
    Verdict verdict = intake_judge(&intake, &out);
    intake_merge(&update, verdict.entry);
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

void fuzz(Text input) {
    ResponseHead head = {0};
    LineResult result = LINE_TAKEN;
    while (input.size && (result == LINE_TAKEN || result == LINE_ENDS_INTERIM)) {
        if (result == LINE_ENDS_INTERIM)
            buffer_clear(&head.block);
        result = response_head_take_line(&head, text_cut(&input, '\n'));
    }
    if (result == LINE_ENDS_HEAD)
        take_head(&head, input);
    buffer_free(&head.block);
}
