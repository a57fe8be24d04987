#include "purge/index.h"

#include <stdlib.h>

enum { REMEMBERED_URLS = 1 << 16 };

struct PurgeIndex {
    History *urls, *groups;
    Latest of_kind[PURGE_KINDS], without_hint[PURGE_KINDS];
    Latest of_length[PURGE_PREFIX_MAX + 1];
    _Atomic uint64_t lengths[PURGE_PREFIX_MAX / 64 + 1]; /* a bit for each that was ever purged */
    /* Placed by an id's low 16 bits: its other bits, and then its URL's hint. */
    _Atomic uint64_t url_hints[REMEMBERED_URLS];
};

PurgeIndex *index_new(void) {
    PurgeIndex *index = calloc(1, sizeof *index);
    if (index && (index->urls = history_new(INDEX_URL_GENERATIONS)) &&
        (index->groups = history_new(INDEX_GROUP_GENERATIONS)))
        return index;
    index_free(index);
    return NULL;
}

void index_free(PurgeIndex *index) {
    if (!index)
        return;
    free(index->urls);
    free(index->groups);
    free(index);
}

void index_add(PurgeIndex *index, Purge purge, Mark mark) {
    history_add(purge.kind == PURGE_URL ? index->urls : index->groups, purge, mark);
    if (!purge.hint)
        latest_raise(&index->without_hint[purge.kind], mark);
    if (purge.kind == PURGE_PREFIX) {
        latest_raise(&index->of_length[purge.detail], mark);
        index->lengths[purge.detail / 64] |= (uint64_t)1 << (purge.detail % 64);
    }
    latest_raise(&index->of_kind[purge.kind], mark);
}

void index_forget_numbers(PurgeIndex *index) {
    history_forget_numbers(index->urls);
    history_forget_numbers(index->groups);
    for (size_t kind = 0; kind < PURGE_KINDS; kind++)
        index->of_kind[kind].number = index->without_hint[kind].number = 0;
    for (size_t length = 0; length <= PURGE_PREFIX_MAX; length++)
        index->of_length[length].number = 0;
}

bool index_has_kind(const PurgeIndex *index, PurgeKind kind, Mark since) {
    return latest_is_after(&index->of_kind[kind], since);
}

static uint32_t url_hint(PurgeIndex *index, Text url, uint64_t id) {
    _Atomic uint64_t *place = &index->url_hints[id % REMEMBERED_URLS];
    uint64_t remembered = atomic_load_explicit(place, memory_order_relaxed);
    if (id >> 16 && remembered >> 16 == id >> 16)
        return (uint16_t)remembered;
    uint32_t hint = purge_of(PURGE_URL, purge_path_of(url), PURGE_HARD).hint;
    if (id)
        atomic_store_explicit(place, (id >> 16 << 16) | hint, memory_order_relaxed);
    return hint;
}

void index_find_url(PurgeIndex *index, Text url, uint64_t id, Mark since, Findings *findings) {
    if (!index_has_kind(index, PURGE_URL, since) ||
        !history_may_hold(index->urls, url_hint(index, url, id), since))
        return;
    Purge purge = purge_of(PURGE_URL, url, PURGE_HARD);
    history_find(index->urls, purge, since, findings);
    if (purge.detail)
        history_find(index->urls, (Purge){.name = purge.name}, since, findings);
}

/* Goes over `text` once, and looks it up at each length that a prefix purged since has. */
static void find_prefixes_of(const PurgeIndex *index, Text text, Mark since, Findings *findings) {
    bool has_hints = !latest_is_after(&index->without_hint[PURGE_PREFIX], since);
    uint64_t state = HINT_START;
    size_t hashed = 0;
    for (size_t word = 0; word <= MIN(text.size, PURGE_PREFIX_MAX) / 64; word++) {
        uint32_t hints[64];
        size_t lengths[64];
        size_t count = 0;
        for (uint64_t bits = index->lengths[word]; bits; bits &= bits - 1) {
            size_t length = word * 64 + (size_t)__builtin_ctzll(bits);
            if (length > text.size || !latest_is_after(&index->of_length[length], since))
                continue;
            state = hint_add(state, (Text){text.at + hashed, length - hashed});
            hints[count] = hint_of_prefix(state);
            lengths[count++] = hashed = length;
        }
        uint64_t suspects = count && has_hints
                                ? history_may_hold_each(index->groups, hints, count, since)
                                : UINT64_MAX;
        for (size_t i = 0; suspects && i < count; i++)
            if (suspects >> i & 1)
                history_find(index->groups,
                             purge_of(PURGE_PREFIX, text_first(text, lengths[i]), PURGE_HARD),
                             since, findings);
    }
}

void index_find_prefixes(const PurgeIndex *index, Text url, Mark since, Findings *findings) {
    if (!index_has_kind(index, PURGE_PREFIX, since))
        return;
    Text path = purge_path_of(url);
    find_prefixes_of(index, path, since, findings);
    if (path.size < url.size)
        find_prefixes_of(index, url, since, findings);
}

void index_find_tag(const PurgeIndex *index, Text tag, Mark since, Findings *findings) {
    if (latest_is_after(&index->without_hint[PURGE_TAG], since) ||
        history_may_hold(index->groups, hint_of_tag(tag), since))
        history_find(index->groups, purge_of(PURGE_TAG, tag, PURGE_HARD), since, findings);
}
