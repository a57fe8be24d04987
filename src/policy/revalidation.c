#include "policy/revalidation.h"

static bool is_replaced(const Fields *fields, size_t count, Text name) {
    for (size_t i = 0; i < count; i++)
        if (text_like(fields->items[i].name, name))
            return true;
    return false;
}

bool intake_merge(Fields *fields, const Entry *stored) {
    Text block = entry_block(stored);
    /* The stored bytes are what they were, whatever the 304 says of them. */
    fields_remove_hop_by_hop(fields);
    fields_remove(fields, FIELD_BIT(CONTENT_ENCODING) | FIELD_BIT(CONTENT_RANGE) |
                              FIELD_BIT(DIGEST) |
                              (block_get(block, TEXT("etag")).size ? FIELD_BIT(ETAG) : 0));
    size_t count = fields->count;
    /* The old Date would make the refreshed entry as old as before. */
    for (Text name, value; block_next(&block, &name, &value);)
        if (!text_like(name, TEXT("date")) && !is_replaced(fields, count, name) &&
            !fields_add(fields, name, value))
            return false;
    return true;
}
