#include "graphql/objects.h"

#include "graphql/memo.h"
#include "http/tags.h"

#include <jansson.h>
#include <stdio.h>

#define PREFIX "graphql:"
#define GAP PREFIX "-gap"
#define ANY PREFIX "-any"

enum { BODY_SIZE_MAX = 2 << 20, OBJECTS_MAX = 256, TYPES_MAX = 64, NAME_SIZE_MAX = 100 };
enum { TAG_SIZE_MAX = 2 * NAME_SIZE_MAX + 16 };

/* When each object was first seen in the response to a query. */
static Memo first_seen;

/* The JSON objects here serve as sets of tags. */
typedef struct {
    json_t *objects; /* each with its type's tag as its value */
    json_t *types;   /* each with true if some object of the type has no id */
    size_t identified;
    bool has_gap, has_unnamed;
} Survey;

static bool is_name(const json_t *value) {
    return json_string_length(value) && json_string_length(value) <= NAME_SIZE_MAX;
}

static void put(Survey *survey, json_t *set, const char *tag, json_t *value) {
    survey->has_unnamed |= json_object_set_new(set, tag, value) != 0;
}

static void note_object(Survey *survey, const json_t *object) {
    const json_t *name = json_object_get(object, "__typename");
    const json_t *id = json_object_get(object, "id");
    char type[NAME_SIZE_MAX + sizeof PREFIX];
    char tag[TAG_SIZE_MAX];
    if (!is_name(name)) {
        survey->has_unnamed = true;
        return;
    }
    snprintf(type, sizeof type, PREFIX "%s", json_string_value(name));
    bool has_id = is_name(id) || json_is_number(id);
    if (!has_id || !json_object_get(survey->types, type))
        put(survey, survey->types, type, json_boolean(!has_id));
    if (!has_id)
        return;
    if (json_is_number(id))
        snprintf(tag, sizeof tag, "%s:%.17g", type, json_number_value(id));
    else
        snprintf(tag, sizeof tag, "%s:%s", type, json_string_value(id));
    put(survey, survey->objects, tag, json_string(type));
    survey->identified++;
}

static void visit(Survey *survey, json_t *value, json_t *pending) {
    const char *name;
    json_t *member;
    survey->has_gap |= json_is_null(value) || (json_is_array(value) && !json_array_size(value));
    if (json_is_array(value))
        survey->has_unnamed |= json_array_extend(pending, value) != 0;
    if (json_is_object(value))
        note_object(survey, value);
    json_object_foreach(value, name, member) {
        survey->has_unnamed |= json_array_append(pending, member) != 0;
    }
}

/* A field that leads to no object with an id, such as a count, could be about anything. */
static void survey_field(Survey *survey, json_t *field) {
    size_t before = survey->identified;
    json_t *pending = json_array();
    visit(survey, field, pending);
    for (size_t i = 0; i < json_array_size(pending); i++)
        visit(survey, json_array_get(pending, i), pending);
    json_decref(pending);
    survey->has_unnamed |= survey->identified == before;
}

static Survey survey_of(Text body) {
    Survey survey = {json_object(), json_object()};
    json_t *root = body.size > BODY_SIZE_MAX
                       ? NULL
                       : json_loadb(body.at, body.size, JSON_DECODE_INT_AS_REAL, NULL);
    json_t *data = json_object_get(root, "data");
    const char *name;
    json_t *field;
    json_object_foreach(data, name, field) {
        if (strcmp(name, "__typename") != 0)
            survey_field(&survey, field);
    }
    json_decref(root);
    survey.has_unnamed |= !survey.identified || json_object_size(survey.types) > TYPES_MAX;
    return survey;
}

static void survey_free(Survey *survey) {
    json_decref(survey->objects);
    json_decref(survey->types);
}

static void add_without_id(Buffer *tags, const char *type) {
    tags_add_escaped(tags, text_of(type));
    buffer_add_char(tags, ':');
}

static void note_seen(Text tag, void *now) {
    Key key = digest_of(tag);
    if (!memo_get(&first_seen, key, &(Time){0}, sizeof(Time)))
        memo_put(&first_seen, key, now, sizeof(Time));
}

static void tag_query(Buffer *tags, const Survey *survey, Time now) {
    bool has_too_many = json_object_size(survey->objects) > OBJECTS_MAX;
    json_t *listed = has_too_many ? NULL : survey->objects;
    const char *tag;
    json_t *value;
    json_object_foreach(listed, tag, value) {
        note_seen(text_of(tag), &now);
        tags_add_escaped(tags, text_of(tag));
    }
    json_object_foreach(survey->types, tag, value) {
        tags_add_escaped(tags, text_of(tag));
        if (has_too_many || json_is_true(value))
            add_without_id(tags, tag);
    }
    if (survey->has_gap)
        tags_add_escaped(tags, TEXT(GAP));
}

void objects_tag_query(Buffer *tags, Text body, Time now) {
    Survey survey = survey_of(body);
    if (survey.has_unnamed)
        tags_add_escaped(tags, TEXT(ANY));
    else
        tag_query(tags, &survey, now);
    survey_free(&survey);
}

void objects_learn(Text block, Time now) {
    tags_in_field(FIELD_ROUTE_TAGS, block_get(block, TEXT("corral-tags")), note_seen, &now);
}

/* An object that was first seen while the mutation ran may be one that it has made. */
static bool was_known(const char *tag, Time began) {
    Time seen;
    return memo_get(&first_seen, digest_of(text_of(tag)), &seen, sizeof seen) && seen < began;
}

static void tag_mutation(Buffer *tags, Survey *survey, Time began) {
    bool may_have_created = false;
    const char *tag;
    json_t *value;
    json_object_foreach(survey->objects, tag, value) {
        if (was_known(tag, began)) {
            tags_add_escaped(tags, text_of(tag));
        } else {
            put(survey, survey->types, json_string_value(value), json_true());
            may_have_created = true;
        }
    }
    json_object_foreach(survey->types, tag, value) {
        if (json_is_true(value))
            tags_add_escaped(tags, text_of(tag));
        else
            add_without_id(tags, tag);
    }
    if (may_have_created)
        tags_add_escaped(tags, TEXT(GAP));
    tags_add_escaped(tags, TEXT(ANY));
}

bool objects_tag_mutation(Buffer *tags, Text body, Time began) {
    Survey survey = survey_of(body);
    survey.has_unnamed |= json_object_size(survey.objects) > OBJECTS_MAX;
    if (!survey.has_unnamed)
        tag_mutation(tags, &survey, began);
    survey_free(&survey);
    return !survey.has_unnamed && !tags->failed;
}

void objects_copy_tags(Buffer *tags, Text from) {
    size_t before = tags->size;
    /* They come last, after the route's own tags, which are made anew. */
    while (from.size && !text_starts(from, TEXT(PREFIX)))
        text_cut(&from, ' ');
    buffer_add(tags, before ? TEXT(" ") : TEXT(""));
    buffer_add(tags, from.size ? from : TEXT(ANY));
}
