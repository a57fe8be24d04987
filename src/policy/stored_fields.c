#include "policy/stored_fields.h"

#include "cache/key.h"
#include "http/names.h"
#include "http/tags.h"
#include "http/target.h"
#include "route/template.h"

/* A shorter id could be in a value by chance. */
enum { ECHO_SIZE_MIN = 8 };

/* A client picks its own ids, so it must not be able to rid everyone's copy of one of these. */
static bool guards_browsers(Text name) {
    static const char *const starts[] = {
        "access-control-", "content-",   "cross-origin-", "permissions-", "referrer-",
        "strict-",         "x-content-", "x-frame-",      "x-xss-",       "x-robots-"};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (text_starts_like(name, text_of(starts[i])))
            return true;
    return false;
}

/* The first three fields of a traceparent are fixed in size, and the second names the trace. */
static Text id_within(const Field *field) {
    return text_like(field->name, TEXT("traceparent")) ? text_first(text_after(field->value, 3), 32)
                                                       : field->value;
}

static bool echoes_an_id(const Field *field, const CacheRequest *request) {
    FIELDS_EACH (sent, &request->http.fields) {
        Text id = id_within(sent);
        if (id.size >= ECHO_SIZE_MIN && id.size <= field->value.size &&
            memmem(field->value.at, field->value.size, id.at, id.size) &&
            header_is_per_request(sent->name) && !cache_request_keys_header(request, sent))
            return !guards_browsers(field->name);
    }
    return false;
}

bool field_is_for_one_client(const Field *field, const CacheRequest *request) {
    if (field->id != FIELD_OTHER)
        return field_is_in(field, FIELD_BIT(SET_COOKIE) | FIELD_BIT(X_REQUEST_ID));
    return header_is_per_request(field->name) || header_grants_credential(field->name) ||
           echoes_an_id(field, request);
}

typedef struct {
    Buffer *value;
    size_t count;
} TagList;

static void add_tag(Text tag, void *context) {
    TagList *list = context;
    tags_add_escaped(list->value, tag);
    list->count++;
}

size_t route_tags_add(Buffer *value, const CacheRequest *request, const Fields *response) {
    const Route *route = request->route;
    TagList list = {value, 0};
    if (route->tag_headers.count)
        FIELDS_EACH (field, response)
            if (!field_is_in(field, tag_fields) &&
                words_match_header(&route->tag_headers, field->name))
                tags_in_field(FIELD_SURROGATE_KEY, field->value, add_tag, &list);
    if (!route->tags.count)
        return list.count;
    BUFFER_ON_STACK(path, 512);
    BUFFER_ON_STACK(tag, 256);
    path_add_normal(&path, target_path(request->target));
    for (size_t i = 0; i < route->tags.count; i++) {
        buffer_clear(&tag);
        template_add_tag(&tag, route->tags.items[i], route, buffer_text(&path));
        value->failed |= tag.failed || path.failed;
        add_tag(buffer_text(&tag), &list);
    }
    buffer_free(&path);
    buffer_free(&tag);
    return list.count;
}
