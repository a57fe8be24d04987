/* POST /list: a page of the entries in memory. A call looks at a bounded part of the store, in
 * steps that each hold its lock for a moment, so a page may be empty and still have a next. */
#include "admin/call.h"

#include "http/tags.h"
#include "http/target.h"

enum { PAGE_SIZE = 200, STEPS_MAX = 500 };

typedef struct {
    Cache *cache;
    Text prefix, tag;
    bool has_tag;
    json_t *entries;
    Time now;
} Listing;

static void match_tag(Text tag, void *context) {
    Listing *listing = context;
    listing->has_tag |= text_equal(tag, listing->tag);
}

static bool is_wanted(Listing *listing, const Entry *entry) {
    Text url = entry_part(entry, PART_URL);
    if ((entry->flags & ENTRY_IS_VARY_INDEX) ||
        !(text_starts(url, listing->prefix) || text_starts(purge_path_of(url), listing->prefix)))
        return false;
    listing->has_tag = !listing->tag.size;
    if (listing->tag.size)
        tags_in_block(entry_block(entry), match_tag, listing);
    return listing->has_tag;
}

static void visit(Entry *entry, void *context) {
    Listing *listing = context;
    if (!is_wanted(listing, entry) ||
        (ledger_state(listing->cache->ledger, entry) & PURGE_STATE_VOID))
        return;
    Text url = entry_part(entry, PART_URL);
    BUFFER_ON_STACK(shown, 512);
    target_add_without_secrets(&shown, url);
    json_array_append_new(
        listing->entries,
        json_pack("{s:o, s:o, s:i, s:I, s:o, s:o, s:o, s:o}", "url",
                  json_of_text(buffer_text(&shown)), "id",
                  purge_id_json(purge_of(PURGE_URL, url, PURGE_HARD)), "status", entry->status,
                  "bytes", (json_int_t)blob_slice(entry->body).text.size, "age_seconds",
                  seconds_json(listing->now - entry->born), "ttl_seconds",
                  seconds_json(entry->expires - listing->now), "vary",
                  json_of_text(entry_part(entry, PART_VARY)), "tags", tags_json(entry)));
    buffer_free(&shown);
}

void answer_list(AdminCall *call) {
    int64_t number = 0;
    if (!call_has_only_strings(call, "prefix tag cursor"))
        return;
    if (call_text(call, "cursor").size &&
        (!text_to_number(call_text(call, "cursor"), &number) || number > UINT32_MAX)) {
        call_refuse(call, 400, "cursor must be the `next` of the page before");
        return;
    }
    Listing listing = {call->admin->proxy->cache, call_text(call, "prefix"), call_text(call, "tag"),
                       .entries = json_array(), .now = clock_now()};
    size_t cursor = (size_t)number;
    bool has_more = true;
    for (int i = 0; has_more && i < STEPS_MAX && json_array_size(listing.entries) < PAGE_SIZE; i++)
        has_more = store_walk(listing.cache->store, &cursor, visit, &listing);
    call_send_json(call, 200,
                   json_pack("{s:o, s:o}", "entries", listing.entries, "next",
                             has_more ? json_sprintf("%zu", cursor) : json_null()));
}
