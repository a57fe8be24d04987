/* Header lines, as a request's ranges and conditions. The first byte is the body's length. */
#include "fuzz/common.h"

#include "http/conditional.h"

void fuzz(Text input) {
    FIELDS_ON_STACK(fields);
    Representation representation = {200, TEXT("\"a\""),
                                     TEXT("Last-Modified: Sun, 09 Sep 2001 01:46:40 GMT\r\n"),
                                     (int64_t)text_take_binary(&input, 1)};
    fuzz_take_fields(&input, &fields);
    Selection selection =
        conditional_select(&(Request){.method = TEXT("GET"), .fields = fields}, &representation);
    assert(selection.from >= 0 && selection.size >= (selection.status == 206));
    assert(selection.from + selection.size <= representation.length);
}
