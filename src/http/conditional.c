#include "http/conditional.h"

#include "http/date.h"

static Text without_weakness(Text etag) {
    return text_after(etag, text_starts(etag, TEXT("W/")) ? 2 : 0);
}

bool etags_match_weakly(Text a, Text b) {
    return a.size && text_equal(without_weakness(a), without_weakness(b));
}

static bool matches_any_etag(const Fields *fields, Text etag) {
    FIELDS_EACH (field, fields) {
        Text rest = field->id == FIELD_IF_NONE_MATCH ? field->value : TEXT("");
        for (Text item; list_next_item(&rest, &item);)
            if (text_equal(item, TEXT("*")) || etags_match_weakly(item, etag))
                return true;
    }
    return false;
}

static bool read_date(Text text, Time *date) {
    return date_parse(text, clock_wall(), date);
}

static bool is_unchanged(const Fields *fields, const Representation *representation) {
    if (fields_have(fields, FIELD_IF_NONE_MATCH))
        return matches_any_etag(fields, representation->etag);
    Time since;
    Time modified;
    if (!fields_have(fields, FIELD_IF_MODIFIED_SINCE) ||
        fields_count(fields, FIELD_IF_MODIFIED_SINCE) > 1 ||
        !read_date(fields_get(fields, FIELD_IF_MODIFIED_SINCE), &since))
        return false;
    /* RFC 9111 4.3.2: Date stands in for a missing Last-Modified. */
    return (read_date(block_get(representation->block, TEXT("last-modified")), &modified) ||
            read_date(block_get(representation->block, TEXT("date")), &modified)) &&
           modified <= since;
}

/* A server that compresses as it sends gives no ranges of the result. Its clients count in plain
 * bytes, and could not decode a piece. */
static bool is_compressed_on_the_way(const Representation *representation) {
    bool is_coded = false;
    bool varies = false;
    bool offers_ranges = false;
    Text rest = representation->is_converted ? TEXT("") : representation->block;
    for (Text name, value; block_next(&rest, &name, &value);) {
        is_coded |=
            text_like(name, TEXT("content-encoding")) && !text_like(value, TEXT("identity"));
        varies |= text_like(name, TEXT("vary")) && list_has_item(value, TEXT("accept-encoding"));
        offers_ranges |= text_like(name, TEXT("accept-ranges")) && text_like(value, TEXT("bytes"));
    }
    return is_coded && (varies || !offers_ranges);
}

/* RFC 9110 13.1.5: only a strong validator lets a client join bytes from two responses. */
static bool may_send_part(const Fields *fields, const Representation *representation) {
    Text validator = fields_get(fields, FIELD_IF_RANGE);
    if (text_starts(validator, TEXT("\"")))
        return text_equal(validator, representation->etag);
    if (is_compressed_on_the_way(representation))
        return false;
    if (!fields_have(fields, FIELD_IF_RANGE))
        return true;
    Time modified;
    Time date;
    return !representation->shares_its_date &&
           text_equal(validator, block_get(representation->block, TEXT("last-modified"))) &&
           read_date(validator, &modified) &&
           read_date(block_get(representation->block, TEXT("date")), &date) &&
           date - modified >= SECOND;
}

/* Several ranges, or one that cannot be read, get the whole body, as RFC 9110 14.2 allows. */
static Selection select_range(Text value, Selection whole) {
    Text range;
    Text another;
    if (!text_like(text_cut(&value, '='), TEXT("bytes")) || !list_next_item(&value, &range) ||
        list_next_item(&value, &another) || !text_has(range, '-'))
        return whole;
    Text start = text_cut(&range, '-');
    int64_t first = 0;
    int64_t last = INT64_MAX;
    if ((range.size || !start.size) && !text_to_number(range, &last))
        return whole;
    if (start.size && (!text_to_number(start, &first) || last < first))
        return whole;
    if (!start.size) {
        if (last && !whole.size)
            return whole;
        first = whole.size - MIN(last, whole.size);
        last = INT64_MAX;
    }
    if (first >= whole.size)
        return (Selection){.status = 416};
    return (Selection){206, first, MIN(last, whole.size - 1) - first + 1};
}

Selection conditional_select(const Request *request, const Representation *representation) {
    const Fields *fields = &request->fields;
    Selection whole = {representation->status, 0, representation->length};
    if (!(fields->present & conditional_fields) || whole.status / 100 != 2 ||
        request_is(request, "POST"))
        return whole;
    if (is_unchanged(fields, representation))
        return (Selection){.status = 304};
    if (whole.status != 200 || whole.size == LENGTH_UNKNOWN || !request_is(request, "GET") ||
        fields_count(fields, FIELD_RANGE) != 1 || !may_send_part(fields, representation))
        return whole;
    return select_range(fields_get(fields, FIELD_RANGE), whole);
}
