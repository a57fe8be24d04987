/* The body of POST /purge. */
#include "fuzz/common.h"

#include "admin/call.h"

void fuzz(Text input) {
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
