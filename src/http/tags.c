#include "http/tags.h"

#include "http/target.h"

/* A group is a quoted string, perhaps with parameters after it. */
static void visit_group(Text item, TagVisitor visit, void *context) {
    if (item.at[0] != '"') {
        visit(item, context);
        return;
    }
    BUFFER_ON_STACK(group, 256);
    for (size_t i = 1; i < item.size && item.at[i] != '"'; i++) {
        i += item.at[i] == '\\' && i + 1 < item.size;
        buffer_add_char(&group, item.at[i]);
    }
    visit(buffer_text(&group), context);
    buffer_free(&group);
}

static void visit_words(Text words, char separator, TagVisitor visit, void *context) {
    while (words.size) {
        Text word = text_trim(text_cut(&words, separator));
        if (word.size)
            visit(word, context);
    }
}

static void visit_escaped(Text word, TagVisitor visit, void *context) {
    BUFFER_ON_STACK(tag, 256);
    buffer_add_unescaped(&tag, word);
    visit(buffer_text(&tag), context);
    buffer_free(&tag);
}

void tags_add_escaped(Buffer *value, Text tag) {
    if (value->size)
        buffer_add_char(value, ' ');
    url_add_escaped(value, tag, ":/");
}

void tags_in_field(FieldId id, Text value, TagVisitor visit, void *context) {
    while (id == FIELD_ROUTE_TAGS && value.size)
        visit_escaped(text_cut(&value, ' '), visit, context);
    if (id == FIELD_CACHE_TAG)
        visit_words(value, ',', visit, context);
    /* A proxy on the way may have joined several lines with commas. */
    while (id == FIELD_SURROGATE_KEY && value.size)
        visit_words(text_cut(&value, ','), ' ', visit, context);
    if (id == FIELD_CACHE_GROUPS || id == FIELD_CACHE_GROUP_INVALIDATION)
        for (Text item; list_next_item(&value, &item);)
            visit_group(item, visit, context);
}

void tags_in_block(Text block, TagVisitor visit, void *context) {
    for (Text name, value; block_next(&block, &name, &value);) {
        FieldId id = field_id(name);
        if ((tag_fields >> id) & 1)
            tags_in_field(id, value, visit, context);
    }
}

static void count_one(Text tag, void *count) {
    ++*(size_t *)count;
}

size_t tags_count(const Fields *fields) {
    size_t count = 0;
    if (fields->present & tag_fields)
        FIELDS_EACH (field, fields)
            if (field_is_in(field, tag_fields))
                tags_in_field(field->id, field->value, count_one, &count);
    return count;
}
