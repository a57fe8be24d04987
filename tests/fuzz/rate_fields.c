/* What an origin says of its rate limit. */
#include "fuzz/common.h"

#include "origin/rate_fields.h"

void fuzz(Text input) {
    FIELDS_ON_STACK(fields);
    Allowance allowance;
    if (!block_is_valid(input) || !fields_add_block(&fields, input))
        return;
    if (rate_fields_read(input.size % 2 ? 429 : 200, &fields, 1800000000 * SECOND, &allowance))
        assert(allowance.until > 0 && allowance.until <= HOUR && allowance.remaining >= 0);
}
