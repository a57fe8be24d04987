/* The body of POST /purge, and a list of purge records as Redis or a journal may hold it. */
#include "fuzz/common.h"

#include "admin/call.h"

/* Whatever a record was read as, writing that down and reading it again changes nothing. */
static void read_as_records(Text input) {
    for (Purge purge; purge_next(&input, &purge);) {
        BUFFER_ON_STACK(list, 2 * (size_t)PURGE_SIZE);
        purge_add(&list, purge);
        Text rest = buffer_text(&list);
        Purge again;
        bool is_read = purge_next(&rest, &again);
        assert(is_read && !rest.size && again.kind == purge.kind && again.mode == purge.mode &&
               again.name == purge.name && again.detail == purge.detail &&
               again.hint == purge.hint);
    }
}

void fuzz(Text input) {
    read_as_records(input);
    Buffer list = {0};
    Buffer fault = {0};
    json_t *body = json_loadb(input.at, input.size, 0, NULL);
    if (json_is_object(body)) {
        bool is_taken = purge_body_read(body, fuzz_config(), &list, &fault);
        assert(is_taken ? list.size && list.size % PURGE_SIZE == 0 : fault.size > 0);
    }
    json_decref(body);
    buffer_free(&list);
    buffer_free(&fault);
}
