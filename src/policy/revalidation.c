#include "policy/revalidation.h"

#include "http/conditional.h"
#include "http/date.h"
#include "purge/record.h"

/* A date cannot tell two versions of the same second apart. There may be two if the copy was read
 * within that second (RFC 9110 8.8.2.2), and a purge says that there are. */
static bool date_names_one_version(const Entry *stored, Text modified) {
    Time wall = clock_wall();
    Time changed;
    Time sent;
    if (stored->purge_state & (PURGE_STATE_SOFT | PURGE_STATE_EXPIRED))
        return false;
    return !date_parse(modified, wall, &changed) ||
           !date_parse(block_get(entry_block(stored), TEXT("date")), wall, &sent) ||
           sent - (Time)stored->fetch_time >= changed + SECOND;
}

void revalidation_add_conditions(Buffer *block, const Entry *stored) {
    Text etag = block_get(entry_block(stored), TEXT("etag"));
    Text modified = block_get(entry_block(stored), TEXT("last-modified"));
    if (etag.size)
        block_add(block, TEXT("If-None-Match"), etag);
    if (modified.size && date_names_one_version(stored, modified))
        block_add(block, TEXT("If-Modified-Since"), modified);
}

bool revalidation_confirms(const Fields *fields, const Entry *stored) {
    Text etag = block_get(entry_block(stored), TEXT("etag"));
    Text modified = block_get(entry_block(stored), TEXT("last-modified"));
    if (fields_have(fields, FIELD_ETAG))
        return etags_match_weakly(etag, fields_get(fields, FIELD_ETAG));
    return etag.size || !fields_have(fields, FIELD_LAST_MODIFIED) ||
           text_equal(modified, fields_get(fields, FIELD_LAST_MODIFIED));
}

static bool is_replaced(const Fields *fields, size_t count, Text name) {
    for (size_t i = 0; i < count; i++)
        if (text_like(fields->items[i].name, name))
            return true;
    return false;
}

static bool vary_covers(const Fields *fields, Text names) {
    for (Text name; list_next_item(&names, &name);)
        if (!fields_have_item(fields, FIELD_VARY, name))
            return false;
    return true;
}

/* Frameworks answer a 304 before the code that adds to Vary or sets tags has run. The stored body
 * still depends on all that it did, so those are added to and never narrowed. The old Date would
 * make the renewed entry as old as before. */
static bool survives(const Fields *fields, size_t count, Text name, Text value) {
    if (text_like(name, TEXT("vary")))
        return !vary_covers(fields, value);
    return !text_like(name, TEXT("date")) && !is_replaced(fields, count, name);
}

bool revalidation_merge(Fields *fields, const Entry *stored) {
    Text block = entry_block(stored);
    /* The stored bytes are what they were, whatever the 304 says of them. */
    fields_remove_hop_by_hop(fields);
    fields_remove(fields, FIELD_BIT(CONTENT_ENCODING) | FIELD_BIT(CONTENT_RANGE) |
                              FIELD_BIT(DIGEST) | FIELD_BIT(ETAG));
    size_t count = fields->count;
    for (Text name, value; block_next(&block, &name, &value);)
        if (survives(fields, count, name, value) && !fields_add(fields, name, value))
            return false;
    return true;
}
