#include "policy/storing.h"

#include "base/log.h"
#include "cache/key.h"
#include "encoding/coding.h"
#include "graphql/objects.h"
#include "http/conditional.h"
#include "http/date.h"
#include "http/tags.h"
#include "policy/freshness.h"
#include "policy/stored_fields.h"

static const FieldSet coding_fields =
    FIELD_BIT(ETAG) | FIELD_BIT(CONTENT_ENCODING) | FIELD_BIT(DIGEST);

typedef struct {
    const Intake *intake;
    const Route *route;
    Directives directives;
    Freshness freshness;
    uint16_t flags;
    Text route_tags; /* the value of Corral-Tags */
} Draft;

static bool varies_on_encoding(const Fields *fields) {
    return fields_have_item(fields, FIELD_VARY, TEXT("accept-encoding"));
}

/* Servers weaken or change an ETag as they compress. A plain client that was given that one could
 * not use it in If-Match, and the plain body's own cannot be worked out from it. */
static bool has_etag_of_gzip_alone(const Intake *intake) {
    Text etag = fields_get(intake->fields, FIELD_ETAG);
    return etag.size && intake->request->accepts_gzip && coding_of(intake->fields) == CODING_GZIP &&
           (text_starts(etag, TEXT("W/")) || text_contains_like(etag, TEXT("gz")) ||
            varies_on_encoding(intake->fields));
}

static uint16_t conversion_flags(const Draft *draft) {
    const Intake *intake = draft->intake;
    Coding coding = coding_of(intake->fields);
    bool is_long = intake->length == LENGTH_UNKNOWN || intake->length >= COMPRESS_SIZE_MIN;
    uint16_t vary_line = varies_on_encoding(intake->fields) ? 0 : ENTRY_NEEDS_VARY_LINE;
    if (coding == CODING_GZIP)
        return ENTRY_CONVERTS_TO_PLAIN | vary_line;
    if (intake->status == 200 && is_long &&
        coding_suits_type(fields_get(intake->fields, FIELD_CONTENT_TYPE)))
        return ENTRY_CONVERTS_TO_GZIP | vary_line;
    return 0;
}

/* Where we can convert between the codings, they are not variants. But a key has one vary index,
 * and each change to it hides all its variants. So Accept-Encoding has one place there, and stays.
 */
static bool add_vary(Draft *draft, Buffer *vary) {
    const Fields *fields = draft->intake->fields;
    Coding coding = coding_of(fields);
    bool converts = draft->route->compress && !draft->directives.no_transform &&
                    coding != CODING_OTHER && status_has_body(draft->intake->status);
    if (converts && has_etag_of_gzip_alone(draft->intake)) {
        converts = false;
        draft->flags |= varies_on_encoding(fields) ? 0 : ENTRY_NEEDS_VARY_LINE;
    }
    if (converts)
        draft->flags |= conversion_flags(draft);
    if (!vary_add_names(vary, fields, true))
        return false;
    /* An origin that compresses and forgets Vary must not break clients that never asked for it. */
    if (draft->intake->has_coding_variants ||
        (!converts && (coding != CODING_PLAIN || varies_on_encoding(fields))))
        buffer_add(vary, vary->size ? TEXT(",accept-encoding") : TEXT("accept-encoding"));
    return true;
}

static void report_skew(const Route *route, const Arrival *arrival) {
    atomic_bool *has_reported = &route->config->defaults->has_reported_skew;
    Time skew = *has_reported ? 0 : freshness_clock_skew(arrival);
    if (skew && !atomic_exchange(has_reported, true))
        log_warning("the clock of [upstream %s] is %lld s %s ours, going by its Date header; "
                    "lifetimes are counted on our own clock",
                    route->upstream->section.name.at, (long long)(MAX(skew, -skew) / SECOND),
                    skew > 0 ? "behind" : "ahead of");
}

static Reason reason_for_credentials(const Draft *draft) {
    Directives sent = directives_of_response(draft->intake->fields);
    return draft->route->ignore_cache_control && freshness_is_public(&sent) ? REASON_IGNORED_PUBLIC
                                                                            : REASON_CREDENTIALS;
}

static Reason find_refusal(Draft *draft, Buffer *vary) {
    const Intake *intake = draft->intake;
    if (intake->bypass)
        return intake->bypass;
    /* auth let this user in and the origin did not, which says nothing of those who share. */
    if (intake->request->is_admitted && (intake->status == 401 || intake->status == 403))
        return REASON_STATUS;
    Arrival arrival = {intake->status, intake->fields, intake->wall, intake->delay};
    draft->directives = freshness_directives(draft->route, intake->fields);
    draft->freshness = freshness_judge(draft->route, &arrival, &draft->directives);
    if (draft->freshness.refusal)
        return draft->freshness.refusal;
    report_skew(draft->route, &arrival);
    if (!add_vary(draft, vary))
        return REASON_VARY;
    if (!draft->freshness.is_public &&
        cache_request_is_personal(intake->request, buffer_text(vary)))
        return reason_for_credentials(draft);
    return REASON_NONE;
}

/* An origin that never sees a cookie sets a new one, which would replace the client's session. */
static bool sets_unseen_cookie(const Route *route, const Field *field) {
    Text rest = field->value;
    Text pair = text_cut(&rest, ';');
    Text cookie;
    return field->id == FIELD_SET_COOKIE &&
           (words_match_header(&route->remove_request_headers, TEXT("cookie")) ||
            words_match_header(&route->set_request_header, TEXT("cookie")) ||
            !route_next_cookie(route, &pair, &cookie));
}

/* PART_COUNT for a field that is dropped. */
static Part part_for(const Draft *draft, const Field *field, bool is_stored) {
    const Route *route = draft->route;
    if (is_stored && (field_is_in(field, FIELD_BIT(AGE) | FIELD_BIT(TRAILER)) ||
                      sets_unseen_cookie(route, field)))
        return PART_COUNT;
    bool lists_tags = field_is_in(field, FIELD_BIT(SURROGATE_KEY) | FIELD_BIT(CACHE_TAG)) ||
                      words_match_header(&route->tag_headers, field->name);
    bool is_of_use = lists_tags || (field->id != FIELD_OTHER && field->id != FIELD_SET_COOKIE);
    if ((lists_tags && !route->pass_tags) ||
        words_match_header(&route->remove_response_headers, field->name) ||
        words_match_header(&route->set_response_header, field->name))
        return is_of_use ? PART_HIDDEN : PART_COUNT;
    if (field_is_in(field, coding_fields))
        return PART_CODING;
    return field_is_in(field, FIELD_BIT(CONTENT_TYPE) | FIELD_BIT(CONTENT_LANGUAGE)) ? PART_CONTENT
                                                                                     : PART_GENERAL;
}

static Entry *build(const Draft *draft, Text vary, bool is_stored, Buffer *withheld) {
    const Intake *intake = draft->intake;
    Part parts_of_fields[FIELDS_MAX];
    for (size_t i = 0; i < intake->fields->count; i++) {
        const Field *field = &intake->fields->items[i];
        parts_of_fields[i] = part_for(draft, field, is_stored);
        if (is_stored && parts_of_fields[i] != PART_COUNT && parts_of_fields[i] != PART_HIDDEN &&
            field->id != FIELD_CONTENT_ENCODING &&
            (directives_withhold(&draft->directives, field->name) ||
             field_is_for_one_client(field, intake->request))) {
            block_add(withheld, field->name, field->value);
            parts_of_fields[i] = PART_COUNT;
        }
    }
    BUFFER_ON_STACK(text, 2048);
    size_t ends[PART_VARY];
    for (Part part = 0; part < PART_VARY; part++) {
        for (size_t i = 0; i < intake->fields->count; i++)
            if (parts_of_fields[i] == part)
                block_add(&text, intake->fields->items[i].name, intake->fields->items[i].value);
        if (part == PART_HIDDEN && is_stored && draft->route_tags.size)
            block_add(&text, TEXT("Corral-Tags"), draft->route_tags);
        if (part == PART_GENERAL && !fields_have(intake->fields, FIELD_DATE))
            block_add_date(&text, intake->wall);
        if (part == PART_URL && is_stored)
            cache_request_add_url(intake->request, &text);
        ends[part] = text.size;
    }
    Text parts[PART_COUNT] = {[PART_VARY] = vary};
    for (Part part = 0; part < PART_VARY; part++)
        parts[part] =
            text_after(text_first(buffer_text(&text), ends[part]), part ? ends[part - 1] : 0);
    Entry *entry = text.failed || withheld->failed ? NULL : entry_new(parts);
    buffer_free(&text);
    return entry;
}

static uint16_t flags_of(const Draft *draft) {
    const Freshness *freshness = &draft->freshness;
    FieldSet present = draft->intake->fields->present;
    unsigned flags = draft->flags;
    flags |= freshness->is_public ? ENTRY_IS_PUBLIC : 0;
    flags |= (present & tag_fields) || draft->route_tags.size ? ENTRY_HAS_TAGS : 0;
    flags |= present & (FIELD_BIT(ETAG) | FIELD_BIT(LAST_MODIFIED)) ? ENTRY_HAS_VALIDATOR : 0;
    flags |= present & FIELD_BIT(AGE) ? ENTRY_CAME_WITH_AGE : 0;
    flags |= freshness->source == LIFETIME_OF_TTL ? ENTRY_LIVES_BY_TTL : 0;
    flags |= freshness->source == LIFETIME_OF_NOT_FOUND_TTL ? ENTRY_LIVES_BY_NOT_FOUND_TTL : 0;
    flags |= freshness->lifetime || freshness->stale_while_revalidate > 0 ? ENTRY_IS_REUSABLE : 0;
    return (uint16_t)flags;
}

static void describe_stored(const Draft *draft, Entry *entry) {
    const Intake *intake = draft->intake;
    const Freshness *freshness = &draft->freshness;
    entry->node.key = cache_request_variant_key(intake->request, entry_part(entry, PART_VARY));
    entry->flags = flags_of(draft);
    entry->fetch_time = (uint32_t)MIN(intake->delay, UINT32_MAX);
    entry->born = intake->now - freshness->age;
    entry->expires = entry->born + freshness->lifetime;
    entry->stale_while_revalidate = freshness->stale_while_revalidate;
    entry->stale_if_error = freshness->stale_if_error;
    entry->stale_for =
        (uint32_t)((entry_life(entry, draft->route).if_error - entry->expires + SECOND - 1) /
                   SECOND);
}

Verdict intake_judge(const Intake *intake, Buffer *withheld) {
    Draft draft = {.intake = intake, .route = intake->request->route};
    fields_remove_hop_by_hop(intake->fields);
    fields_remove(intake->fields, FIELD_BIT(CONTENT_LENGTH) | FIELD_BIT(ROUTE_TAGS));

    BUFFER_ON_STACK(vary, VARY_SIZE_MAX + 32);
    BUFFER_ON_STACK(tags, 256);
    Verdict verdict = {.refusal = find_refusal(&draft, &vary)};
    if (!verdict.refusal &&
        route_tags_add(&tags, intake->request, intake->fields) + tags_count(intake->fields) >
            TAGS_MAX)
        verdict.refusal = REASON_TOO_MANY_TAGS;
    if (!verdict.refusal && draft.route->graphql_purge == GRAPHQL_PURGE_OBJECTS)
        objects_copy_tags(&tags, intake->object_tags);
    draft.route_tags = buffer_text(&tags);
    if (!tags.failed)
        verdict.entry = build(&draft, verdict.refusal ? TEXT("") : buffer_text(&vary),
                              !verdict.refusal, withheld);
    if (verdict.entry)
        verdict.entry->status = (uint16_t)intake->status;
    if (verdict.entry && !verdict.refusal)
        describe_stored(&draft, verdict.entry);
    buffer_free(&vary);
    buffer_free(&tags);
    return verdict;
}
