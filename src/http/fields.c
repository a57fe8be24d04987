#include "http/fields.h"

#include <assert.h>

typedef struct {
    const char *name;
    FieldId id;
} KnownName;

#define KNOWN_NAME(constant, name) {name, FIELD_##constant},
static const KnownName known_names[] = {
    KNOWN_FIELDS(KNOWN_NAME) /* and the names that share an id: */
    {"set-cookie", FIELD_SET_COOKIE},
    {"set-cookie2", FIELD_SET_COOKIE},
    {"access-control-request-method", FIELD_PREFLIGHT},
    {"access-control-request-headers", FIELD_PREFLIGHT},
    {"access-control-request-private-network", FIELD_PREFLIGHT},
    {"content-md5", FIELD_DIGEST},
    {"content-digest", FIELD_DIGEST},
    {"repr-digest", FIELD_DIGEST},
    {"digest", FIELD_DIGEST},
    {"keep-alive", FIELD_HOP_BY_HOP},
    {"te", FIELD_HOP_BY_HOP},
    {"http2-settings", FIELD_HOP_BY_HOP},
    {"proxy", FIELD_HOP_BY_HOP},
    {"proxy-connection", FIELD_HOP_BY_HOP},
    {"proxy-authenticate", FIELD_HOP_BY_HOP},
    {"proxy-authentication-info", FIELD_HOP_BY_HOP},
    {"proxy-authorization", FIELD_HOP_BY_HOP},
    {"x-real-ip", FIELD_CLIENT_ADDRESS},
    {"x-client-ip", FIELD_CLIENT_ADDRESS},
    {"client-ip", FIELD_CLIENT_ADDRESS},
    {"true-client-ip", FIELD_CLIENT_ADDRESS},
    {"cf-connecting-ip", FIELD_CLIENT_ADDRESS},
    {"fastly-client-ip", FIELD_CLIENT_ADDRESS},
    {"x-cluster-client-ip", FIELD_CLIENT_ADDRESS},
    {"x-original-forwarded-for", FIELD_CLIENT_ADDRESS},
    {"x-forwarded", FIELD_FORWARDING},
    {"x-host", FIELD_FORWARDING},
    {"x-original-host", FIELD_FORWARDING},
    {"x-http-host-override", FIELD_FORWARDING},
    {"x-scheme", FIELD_FORWARDING},
    {"x-url-scheme", FIELD_FORWARDING},
    {"x-script-name", FIELD_FORWARDING},
    {"front-end-https", FIELD_FORWARDING},
    {"x-http-method-override", FIELD_OVERRIDE},
    {"x-http-method", FIELD_OVERRIDE},
    {"x-method-override", FIELD_OVERRIDE},
    {"x-original-url", FIELD_OVERRIDE},
    {"x-rewrite-url", FIELD_OVERRIDE},
};

enum { NAME_SLOTS = 512, KNOWN_NAME_MAX = 32 };

static struct { uint8_t size, index; } slots[NAME_SLOTS];

static size_t first_slot(Text name) {
    assert(name.size);
    size_t first = (unsigned char)name.at[0] | 0x20U;
    size_t last = (unsigned char)name.at[name.size - 1] | 0x20U;
    return (name.size * 67 + first * 17 + last) % NAME_SLOTS;
}

__attribute__((constructor)) static void index_known_names(void) {
    for (size_t i = 0; i < COUNT(known_names); i++) {
        Text name = text_of(known_names[i].name);
        size_t slot = first_slot(name);
        while (slots[slot].size)
            slot = (slot + 1) % NAME_SLOTS;
        slots[slot].size = (uint8_t)name.size;
        slots[slot].index = (uint8_t)i;
    }
}

static FieldId find_known(Text name) {
    for (size_t slot = first_slot(name); slots[slot].size; slot = (slot + 1) % NAME_SLOTS) {
        const KnownName *known = &known_names[slots[slot].index];
        if (text_like(name, (Text){known->name, slots[slot].size}))
            return known->id;
    }
    return text_starts_like(name, TEXT("x-forwarded-")) ? FIELD_FORWARDING : FIELD_OTHER;
}

/* CGI and its heirs read X_Forwarded_Host as X-Forwarded-Host, so it needs the same care. */
static FieldId find_disguised(Text name) {
    char dashed[KNOWN_NAME_MAX];
    name = text_first(name, sizeof dashed);
    for (size_t i = 0; i < name.size; i++)
        dashed[i] = (char)(name.at[i] == '_' ? '-' : name.at[i]);
    FieldId id = find_known((Text){dashed, name.size});
    return id == FIELD_X_FORWARDED_FOR  ? FIELD_CLIENT_ADDRESS
           : id >= FIELD_CLIENT_ADDRESS ? id
                                        : FIELD_OTHER;
}

FieldId field_id(Text name) {
    FieldId id = name.size ? find_known(name) : FIELD_OTHER;
    return id == FIELD_OTHER && text_has(name, '_') ? find_disguised(name) : id;
}

bool fields_add(Fields *fields, Text name, Text value) {
    if (fields->count == FIELDS_MAX)
        return false;
    FieldId id = field_id(name);
    fields->items[fields->count++] = (Field){.name = name, .value = value, .id = id};
    fields->present |= (FieldSet)1 << id;
    return true;
}

bool fields_add_block(Fields *fields, Text block) {
    for (Text name, value; block_next(&block, &name, &value);)
        if (!fields_add(fields, name, value))
            return false;
    return true;
}

Text fields_get(const Fields *fields, FieldId id) {
    if (fields_have(fields, id))
        FIELDS_EACH (field, fields)
            if (field->id == id)
                return field->value;
    return TEXT("");
}

Text fields_get_named(const Fields *fields, Text name) {
    FIELDS_EACH (field, fields)
        if (text_like(field->name, name))
            return field->value;
    return TEXT("");
}

size_t fields_count(const Fields *fields, FieldId id) {
    size_t count = 0;
    FIELDS_EACH (field, fields)
        count += field->id == id;
    return count;
}

void fields_remove_if(Fields *fields, bool (*unwanted)(const Field *, const void *),
                      const void *context) {
    size_t kept = 0;
    fields->present = 0;
    FIELDS_EACH (field, fields) {
        if (unwanted(field, context))
            continue;
        fields->present |= (FieldSet)1 << field->id;
        fields->items[kept++] = *field;
    }
    fields->count = kept;
}

static bool is_in_set(const Field *field, const void *set) {
    return field_is_in(field, *(const FieldSet *)set);
}

void fields_remove(Fields *fields, FieldSet set) {
    if (fields->present & set)
        fields_remove_if(fields, is_in_set, &set);
}

static void mark_hop_by_hop(Fields *fields, Text names) {
    size_t left = FIELDS_MAX;
    for (Text name; left-- && list_next_item(&names, &name);)
        FIELDS_EACH (field, fields)
            if (field->id != FIELD_CONNECTION && text_like(field->name, name))
                field->id = FIELD_HOP_BY_HOP;
}

void fields_remove_hop_by_hop(Fields *fields) {
    if (fields_have(fields, FIELD_CONNECTION))
        FIELDS_EACH (field, fields)
            if (field->id == FIELD_CONNECTION && !text_like(field->value, TEXT("keep-alive")))
                mark_hop_by_hop(fields, field->value);
    fields_remove(fields, FIELD_BIT(CONNECTION) | FIELD_BIT(HOP_BY_HOP) |
                              FIELD_BIT(TRANSFER_ENCODING) | FIELD_BIT(UPGRADE));
}

bool list_next_item(Text *rest, Text *item) {
    while (rest->size) {
        size_t size = 0;
        for (bool quoted = false; size < rest->size && (quoted || rest->at[size] != ','); size++) {
            if (rest->at[size] == '"')
                quoted = !quoted;
            else if (quoted && rest->at[size] == '\\')
                size++;
        }
        *item = text_trim(text_first(*rest, size));
        *rest = text_after(*rest, size + 1);
        if (item->size)
            return true;
    }
    return false;
}

bool list_has_item(Text list, Text item) {
    for (Text listed; list_next_item(&list, &listed);)
        if (text_like(listed, item))
            return true;
    return false;
}

bool fields_have_item(const Fields *fields, FieldId id, Text item) {
    if (fields_have(fields, id))
        FIELDS_EACH (field, fields)
            if (field->id == id && list_has_item(field->value, item))
                return true;
    return false;
}

Text text_unquote(Text text) {
    bool quoted = text.size > 1 && text.at[0] == '"' && text.at[text.size - 1] == '"';
    return quoted ? (Text){text.at + 1, text.size - 2} : text;
}

Text media_type_of(Text content_type) {
    return text_trim(text_cut(&content_type, ';'));
}

bool media_is_stream(const Fields *fields) {
    Text type = media_type_of(fields_get(fields, FIELD_CONTENT_TYPE));
    return text_like(type, TEXT("text/event-stream")) ||
           text_like(type, TEXT("multipart/x-mixed-replace"));
}

void block_add(Buffer *block, Text name, Text value) {
    buffer_add(block, name);
    buffer_add(block, TEXT(": "));
    buffer_add(block, value);
    buffer_add(block, TEXT("\r\n"));
}

void block_add_number(Buffer *block, Text name, int64_t value) {
    buffer_add(block, name);
    buffer_add(block, TEXT(": "));
    buffer_add_number(block, value);
    buffer_add(block, TEXT("\r\n"));
}

bool block_next(Text *rest, Text *name, Text *value) {
    if (!rest->size)
        return false;
    Text line = text_cut(rest, '\n');
    *name = text_cut(&line, ':');
    *value = text_trim(line);
    return true;
}

Text block_get(Text block, Text name) {
    for (Text found, value; block_next(&block, &found, &value);)
        if (text_like(found, name))
            return value;
    return TEXT("");
}

bool block_is_valid(Text block) {
    if (block.size && !text_ends(block, TEXT("\r\n")))
        return false;
    while (block.size) {
        Text line = text_cut(&block, '\n');
        if (!text_ends(line, TEXT("\r")) || !text_has(line, ':'))
            return false;
        line.size--;
        if (!text_is_token(text_cut(&line, ':')) || text_has_control(line))
            return false;
    }
    return true;
}
