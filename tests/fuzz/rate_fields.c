/* What an origin says of its rate limit. Each line is the value of one field. */
#include "fuzz/common.h"

#include "origin/rate_fields.h"

void fuzz(Text input) {
    static const char *const names[] = {
        "X-RateLimit-Remaining", "X-RateLimit-Reset", "RateLimit", "Retry-After", "Date", "Age"};
    FIELDS_ON_STACK(fields);
    Allowance allowance;
    int status = input.size % 2 ? 429 : 200;
    for (size_t i = 0; i < COUNT(names) && input.size; i++)
        fields_add(&fields, text_of(names[i]), text_cut(&input, '\n'));
    if (rate_fields_read(status, &fields, 1800000000 * SECOND, &allowance))
        assert(allowance.until > 0 && allowance.until <= HOUR && allowance.remaining >= 0);
}
