#include "observe/trace.h"

#include "base/random.h"

#include <stdlib.h>

enum { TRAITS_IN_A_LIST = 64, HEADER_KINDS_MAX = 1000 };

/* Pages that are never written to take no memory, so a short watch costs little. */
Trace *trace_new(void) {
    Trace *trace = malloc(sizeof *trace);
    if (!trace)
        return NULL;
    *trace = (Trace){.sightings = calloc(SIGHTINGS_MAX, sizeof(Sighting)),
                     .traits = calloc(TRAITS_MAX, sizeof(Trait)),
                     .callers = calloc(CALLERS_MAX, sizeof(Caller)),
                     .names = calloc(NAMES_MAX, NAME_SIZE),
                     .name_count = 1,
                     .salt = random_number()};
    if (trace->sightings && trace->traits && trace->callers && trace->names &&
        census_init(&trace->name_indexes, NAMES_MAX - 1) &&
        census_init(&trace->header_kinds, HEADER_KINDS_MAX) &&
        census_init(&trace->addresses, ADDRESSES_COUNTED) &&
        census_init(&trace->caller_indexes, CALLERS_MAX))
        return trace;
    trace_free(trace);
    return NULL;
}

void trace_free(Trace *trace) {
    if (!trace)
        return;
    free(trace->sightings);
    free(trace->traits);
    free(trace->callers);
    free(trace->names);
    census_free(&trace->name_indexes);
    census_free(&trace->caller_indexes);
    census_free(&trace->header_kinds);
    census_free(&trace->addresses);
    free(trace);
}

bool trace_is_full(const Trace *trace) {
    return trace->count == SIGHTINGS_MAX || trace->caller_count == CALLERS_MAX ||
           trace->trait_count > TRAITS_MAX - 2 * TRAITS_IN_A_LIST;
}

uint64_t trace_hash(const Trace *trace, Text text) {
    Digest digest;
    digest_start(&digest);
    digest_add_number(&digest, trace->salt);
    digest_add_raw(&digest, text);
    return digest_finish(&digest).low;
}

uint64_t trace_quick_hash(const Trace *trace, Text text) {
    uint64_t hash = hash_join(trace->salt, text.size);
    for (; text.size; text = text_after(text, sizeof hash)) {
        uint64_t word = 0;
        memcpy(&word, text.at, MIN(text.size, sizeof word));
        hash = hash_join(hash, word);
    }
    return hash_join(hash, trace->salt);
}

static bool is_printable(Text word) {
    for (size_t i = 0; i < word.size; i++)
        if (!char_is_letter(word.at[i]) && !char_is_digit(word.at[i]) &&
            !char_is_one_of(word.at[i], "._~-:/"))
            return false;
    return word.size && word.size < NAME_SIZE;
}

Name trace_name(Trace *trace, Text word) {
    uint32_t *index =
        is_printable(word) ? census_at(&trace->name_indexes, trace_quick_hash(trace, word)) : NULL;
    if (index && !*index) {
        *index = (uint32_t)trace->name_count++;
        memcpy(trace->names[*index], word.at, word.size);
    }
    return index ? (Name)*index : 0;
}

HeaderKind trace_header_kind(Trace *trace, Text name) {
    uint32_t *kind = census_at(&trace->header_kinds, trace_quick_hash(trace, name));
    if (kind && !*kind)
        *kind = header_kind(name);
    return kind ? (HeaderKind)*kind : header_kind(name);
}

Trait *trace_add_trait(Trace *trace, Traits *traits, TraitKind kind, Name name, uint64_t value) {
    if (traits->count == TRAITS_IN_A_LIST)
        return NULL;
    if (!traits->count++)
        traits->items = &trace->traits[trace->trait_count];
    Trait *trait = &trace->traits[trace->trait_count++];
    *trait = (Trait){(uint32_t)(value >> 32), .name = name, .kind = (uint8_t)kind};
    return trait;
}

Caller *trace_caller(Trace *trace, uint64_t credentials, bool *is_new) {
    uint32_t *number = census_at(&trace->caller_indexes, credentials);
    *is_new = !*number;
    if (*is_new)
        *number = (uint32_t)++trace->caller_count;
    return &trace->callers[*number - 1];
}

uint64_t traits_value(Traits traits, TraitKind kind, Name name) {
    uint64_t value = 0;
    for (size_t i = 0; i < traits.count; i++)
        if (traits.items[i].kind == kind && traits.items[i].name == name)
            value = hash_join(value, traits.items[i].value) | 1;
    return value;
}

bool traits_have(Traits traits, TraitKind kind) {
    for (size_t i = 0; i < traits.count; i++)
        if (traits.items[i].kind == kind)
            return true;
    return false;
}

bool names_have(const Names *names, Name name) {
    for (size_t i = 0; i < names->count; i++)
        if (names->items[i] == name)
            return true;
    return false;
}

bool names_add(Names *names, Name name) {
    if (!names_have(names, name) && names->count < COUNT(names->items))
        names->items[names->count++] = name;
    return names_have(names, name);
}
