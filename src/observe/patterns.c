#include "observe/patterns.h"

#include "http/message.h"
#include "observe/vocabulary.h"

#include <stdlib.h>

/* So many different words in one place are taken for ids. Fewer will do if they look like slugs. */
enum { MANY_WORDS = 30, MANY_SLUGS = 8, WORD_SIZE_MAX = 40, RANDOM_SIZE_MIN = 10 };

/* The hash of an id also holds its size. */
enum { ID_SIZES = 64 };

static uint32_t id_hash(const Trace *trace, Text id) {
    return ((uint32_t)trace_hash(trace, id) | 1U << 31) / ID_SIZES * ID_SIZES +
           (uint32_t)MIN(id.size, ID_SIZES - 1);
}

static bool looks_like_id(Text segment) {
    size_t digits = 0;
    size_t capitals = 0;
    for (size_t i = 0; i < segment.size; i++) {
        digits += char_is_digit(segment.at[i]);
        capitals += char_lower(segment.at[i]) != segment.at[i];
    }
    return char_is_one_of(segment.at[0], "0123456789:") || digits >= 3 ||
           segment.size > WORD_SIZE_MAX || (segment.size >= 16 && capitals > segment.size / 4);
}

bool patterns_split(Trace *trace, Sighting *sighting, Text path) {
    sighting->ends_in_slash = text_ends(path, TEXT("/"));
    for (sighting->depth = 0; path.size;) {
        Text segment = text_cut(&path, '/');
        if (!segment.size)
            continue;
        if (sighting->depth == SEGMENTS_MAX)
            return false;
        Name name = looks_like_id(segment) ? 0 : trace_name(trace, segment);
        sighting->segments[sighting->depth++] = name ? name : id_hash(trace, segment);
    }
    return true;
}

/* 0 past the end, and NAMES_MAX for a placeholder. */
static uint32_t shape_at(const Sighting *sighting, size_t place) {
    if (place >= sighting->depth)
        return 0;
    return shape_has_placeholder(sighting, place) ? NAMES_MAX
                                                  : MIN(sighting->segments[place], NAMES_MAX);
}

static int compare_shapes(const Sighting *a, const Sighting *b, size_t depth) {
    int order = a->route == b->route ? 0 : text_compare(a->route->host, b->route->host);
    for (size_t i = 0; !order && i < depth; i++)
        order = (int)shape_at(a, i) - (int)shape_at(b, i);
    return order;
}

/* One shape may need several routes. Only one with a placeholder ignores a final slash. */
static int kind_of(const Sighting *sighting) {
    return 2 * sighting->is_write + (sighting->ends_in_slash && !sighting->placeholders);
}

static int compare_sightings(const void *first, const void *second, void *depth) {
    const Sighting *a = *(Sighting *const *)first;
    const Sighting *b = *(Sighting *const *)second;
    int order = compare_shapes(a, b, *(size_t *)depth);
    return order ? order : kind_of(a) - kind_of(b);
}

static bool looks_like_slug(Text word) {
    for (size_t i = 0; i < word.size; i++)
        if (char_is_one_of(word.at[i], "-_0123456789"))
            return word.size > 1;
    return false;
}

Text shape_word(const Trace *trace, const Sighting *shape, size_t place) {
    uint32_t word = shape_at(shape, place);
    return word < NAMES_MAX ? text_of(trace->names[word]) : TEXT("");
}

/* The size of the ids that most of `items` have at `place`, or 0. */
static size_t usual_id_size(Sighting **items, size_t count, size_t place) {
    size_t counts[ID_SIZES] = {0};
    size_t total = 0;
    size_t usual = 0;
    for (size_t i = 0; i < count; i++) {
        if (place >= items[i]->depth || items[i]->status >= 400)
            continue;
        total++;
        uint32_t segment = items[i]->segments[place];
        if (segment >= NAMES_MAX && ++counts[segment % ID_SIZES] > counts[usual])
            usual = segment % ID_SIZES;
    }
    return 2 * counts[usual] > total ? usual : 0;
}

/* Some random ids have too few digits and capitals to be known alone, but they are as long as the
 * rest. A word in camel case, such as "recentlyViewed", has one capital at a time and no digit. */
static bool looks_like_random_id(Text word, size_t id_size) {
    bool follows_capital = false;
    for (size_t i = 0; word.size == id_size && id_size >= RANDOM_SIZE_MIN && i < word.size; i++) {
        bool is_capital = char_lower(word.at[i]) != word.at[i];
        if (char_is_digit(word.at[i]) || (is_capital && follows_capital))
            return true;
        follows_capital = is_capital;
    }
    return false;
}

/* `items` agree before `place`, and are sorted by what they have there. `is_id` has an item for
 * each name, and says which have been taken for ids anywhere. */
static void mark_placeholders(const Trace *trace, Sighting **items, size_t count, size_t place,
                              bool *is_id) {
    size_t words = 0;
    size_t slugs = 0;
    size_t ids = 0;
    uint32_t last = 0;
    /* However many words follow /api, they are its endpoints. */
    bool may_be_ids = !place || !word_is_api_root(shape_word(trace, items[0], place - 1));
    for (size_t i = 0; may_be_ids && i < count; i++) {
        uint32_t word = shape_at(items[i], place);
        /* Anyone can make up words that get a 404. */
        if (word == last || word == NAMES_MAX || items[i]->status >= 400)
            continue;
        words++;
        slugs += looks_like_slug(text_of(trace->names[word]));
        ids += is_id[word];
        last = word;
    }
    bool are_slugs =
        slugs >= (place || ids >= MANY_SLUGS ? MANY_SLUGS : MANY_WORDS) && 5 * slugs >= 4 * words;
    size_t id_size = may_be_ids ? usual_id_size(items, count, place) : 0;
    for (size_t i = 0; i < count; i++) {
        Text word = shape_word(trace, items[i], place);
        bool is_one_of_many = are_slugs ? looks_like_slug(word) : place && words >= MANY_WORDS;
        bool is_among_ids = word.size && (is_one_of_many || looks_like_random_id(word, id_size)) &&
                            !word_is_reserved(word);
        if (is_among_ids)
            is_id[items[i]->segments[place]] = true;
        if (is_among_ids || shape_at(items[i], place) == NAMES_MAX)
            items[i]->placeholders |= (uint8_t)(1 << place);
    }
}

static size_t run_size(Sighting **items, size_t count, size_t depth, bool splits_kinds) {
    size_t size = 1;
    while (size < count && compare_shapes(items[0], items[size], depth) == 0 &&
           (!splits_kinds || kind_of(items[0]) == kind_of(items[size])))
        size++;
    return size;
}

static void mark_all_placeholders(const Trace *trace, Sighting **order, size_t deepest,
                                  bool *is_id) {
    for (size_t depth = 1; depth <= deepest; depth++) {
        qsort_r(order, trace->count, sizeof(void *), compare_sightings, &depth);
        for (size_t i = 0, size; i < trace->count; i += size) {
            size = run_size(order + i, trace->count - i, depth - 1, false);
            mark_placeholders(trace, order + i, size, depth - 1, is_id);
        }
    }
}

static int compare_origin_times(const void *first, const void *second) {
    const Pattern *a = first;
    const Pattern *b = second;
    return (a->origin_time < b->origin_time) - (a->origin_time > b->origin_time);
}

bool patterns_find(Trace *trace, Patterns *patterns) {
    size_t count = trace->count;
    Sighting **order = calloc(count + 1, sizeof(void *));
    *patterns = (Patterns){calloc(count + 1, sizeof(Pattern)), 0, order};
    if (!order || !patterns->items)
        return false;
    size_t deepest = 0;
    for (size_t i = 0; i < count; i++) {
        order[i] = &trace->sightings[i];
        deepest = MAX(deepest, order[i]->depth);
    }
    /* What the first round finds deep in a path may settle the start of another. */
    bool is_id[NAMES_MAX] = {0};
    mark_all_placeholders(trace, order, deepest, is_id);
    if (memchr(is_id, true, sizeof is_id))
        mark_all_placeholders(trace, order, deepest, is_id);
    qsort_r(order, count, sizeof(void *), compare_sightings, &deepest);
    for (size_t i = 0; i < count;) {
        Pattern *pattern = &patterns->items[patterns->count++];
        *pattern = (Pattern){order + i, run_size(order + i, count - i, deepest, true)};
        for (size_t end = i + pattern->count; i < end; i++)
            pattern->origin_time += order[i]->origin_time;
    }
    qsort(patterns->items, patterns->count, sizeof(Pattern), compare_origin_times);
    return true;
}

void patterns_free(Patterns *patterns) {
    free(patterns->items);
    free(patterns->order);
}

bool pattern_exists(const Trace *trace, const Pattern *pattern) {
    for (size_t i = 0; i < pattern_shape(pattern)->depth; i++)
        if (word_is_reserved(shape_word(trace, pattern_shape(pattern), i)))
            return true;
    for (size_t i = 0; i < pattern->count; i++) {
        const Sighting *sighting = pattern->items[i];
        int status = sighting->status;
        if (status == 401 ? sighting->caller && sighting->caller->auth
                          : status < 400 || status_is_refusal(status) || status_is_failure(status))
            return true;
    }
    return false;
}

bool pattern_covers(const Pattern *wide, const Pattern *narrow) {
    const Sighting *a = pattern_shape(wide);
    const Sighting *b = pattern_shape(narrow);
    for (size_t i = 0; i < a->depth; i++)
        if (!shape_has_placeholder(a, i) && shape_at(a, i) != shape_at(b, i))
            return false;
    return wide != narrow && a->placeholders && a->depth == b->depth &&
           a->is_write == b->is_write && compare_shapes(a, b, 0) == 0;
}

void pattern_add_placeholder(Buffer *out, const Pattern *pattern, size_t place) {
    int before = __builtin_popcount(pattern_shape(pattern)->placeholders & ((1U << place) - 1));
    buffer_format(out, before ? "{id%d}" : "{id}", before + 1);
}

void pattern_add_name(Buffer *out, const Trace *trace, const Pattern *pattern) {
    const Sighting *shape = pattern_shape(pattern);
    buffer_add(out, shape->route->host);
    for (size_t i = 0; i < shape->depth; i++) {
        buffer_add_char(out, '/');
        if (shape_has_placeholder(shape, i))
            pattern_add_placeholder(out, pattern, i);
        else
            buffer_add(out, text_of(trace->names[shape->segments[i]]));
    }
    if (shape->ends_in_slash && !shape->placeholders)
        buffer_add_char(out, '/');
}
