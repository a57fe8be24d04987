/* Header lines, as a request's and as a response's cache directives and dates. */
#include "fuzz/common.h"

#include "policy/freshness.h"

void fuzz(Text input) {
    FIELDS_ON_STACK(fields);
    fuzz_take_fields(&input, &fields);
    directives_of_request(&fields);
    Directives directives = directives_of_response(&fields);
    Freshness freshness = freshness_judge(
        fuzz_ask()->route, &(Arrival){200, &fields, 20000 * DAY, SECOND}, &directives);
    assert(freshness.refusal ||
           (freshness.lifetime >= 0 && freshness.age >= 0 && !directives.is_private));
    assert(freshness_retry_after(&fields, 20000 * DAY) >= 0);
}
