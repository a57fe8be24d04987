/* A record is a kind, whether it is soft, a detail and a name. What these cannot say goes in a
 * preface: a record before it, with PREFACE and the mode in its second byte, the upper half of the
 * same name, and the hint. A reader that knows no prefaces sees a soft purge of nothing, and then a
 * purge that is at least as strong as the one that was meant. */
#include "purge/record.h"

#include "base/digest.h"

enum { PREFACE = 0x80 };

typedef struct {
    uint64_t kind, mode, detail, name;
} Record;

Text purge_path_of(Text url) {
    Text rest = url;
    return text_after(url, text_cut(&rest, '/').size);
}

static uint32_t hint_of_url(uint64_t name) {
    return (uint32_t)(name % UINT16_MAX + 1);
}

Purge purge_of(PurgeKind kind, Text name, PurgeMode mode) {
    Purge purge = {.kind = kind, .mode = mode};
    if (kind == PURGE_URL) {
        /* Two hosts that share a mark purge each other's copy of one path, which is safe. */
        Text path = purge_path_of(name);
        Text host = text_first(name, name.size - path.size);
        purge.name = digest_of(path).high;
        purge.detail = host.size ? (uint16_t)(digest_of(host).high % UINT16_MAX + 1) : 0;
        purge.hint = hint_of_url(purge.name);
    } else if (kind == PURGE_PREFIX) {
        name = text_first(name, PURGE_PREFIX_MAX);
        purge.name = digest_of(name).high;
        purge.detail = (uint16_t)name.size;
        purge.hint = name.size ? hint_of_prefix(hint_add(HINT_START, name)) : 0;
    } else {
        purge.name = digest_of(name).low;
        purge.hint = hint_of_tag(name);
    }
    return purge;
}

static void add_record(Buffer *list, Record record) {
    buffer_add_binary(list, record.kind, 1);
    buffer_add_binary(list, record.mode, 1);
    buffer_add_binary(list, record.detail, 2);
    buffer_add_binary(list, record.name, 8);
}

static bool take_record(Text *list, Record *record) {
    if (list->size < PURGE_SIZE)
        return false;
    record->kind = text_take_binary(list, 1);
    record->mode = text_take_binary(list, 1);
    record->detail = text_take_binary(list, 2);
    record->name = text_take_binary(list, 8);
    return true;
}

void purge_add(Buffer *list, Purge purge) {
    Record record = {purge.kind, purge.mode == PURGE_SOFT, purge.detail, purge.name};
    bool has_preface = purge.mode == PURGE_EXPIRE || (purge.kind == PURGE_PREFIX && purge.hint);
    if (!buffer_reserve(list, has_preface ? 2 * PURGE_SIZE : PURGE_SIZE))
        return;
    /* Every reader knows a tag by its name plus four times its detail, which leaves room here. */
    if (purge.kind == PURGE_TAG) {
        record.detail = purge.hint;
        record.name -= record.detail << 2;
    }
    if (has_preface)
        add_record(list, (Record){record.kind, PREFACE | purge.mode, record.detail,
                                  (record.name >> 32 << 32) | purge.hint});
    add_record(list, record);
}

static Purge read_record(Record record) {
    Purge purge = {(PurgeKind)record.kind, record.mode ? PURGE_SOFT : PURGE_HARD, record.name,
                   (uint16_t)record.detail, 0};
    if (record.kind == PURGE_URL) {
        purge.hint = hint_of_url(purge.name);
    } else if (record.kind == PURGE_TAG) {
        purge.name += record.detail << 2;
        purge.hint = purge.detail;
        purge.detail = 0;
    } else if (record.kind != PURGE_PREFIX || record.detail > PURGE_PREFIX_MAX) {
        /* Not knowing what a record names, the safe reading is everything. */
        return purge_of(PURGE_PREFIX, TEXT(""), PURGE_HARD);
    }
    return purge;
}

static bool is_preface_of(Record preface, Record record) {
    return (preface.mode & PREFACE) && !(record.mode & PREFACE) && preface.kind == record.kind &&
           preface.detail == record.detail && preface.name >> 32 == record.name >> 32;
}

bool purge_next(Text *list, Purge *purge) {
    Record first;
    Record second;
    if (!take_record(list, &first))
        return false;
    Text rest = *list;
    if (!take_record(&rest, &second) || !is_preface_of(first, second)) {
        *purge = read_record(first);
        return true;
    }
    *list = rest;
    *purge = read_record(second);
    if (purge->kind == second.kind && first.mode == (PREFACE | PURGE_EXPIRE))
        purge->mode = PURGE_EXPIRE;
    if (purge->kind == PURGE_PREFIX && purge->detail)
        purge->hint = (uint32_t)first.name;
    return true;
}

size_t purge_count(Text list) {
    size_t count = 0;
    for (Purge purge; purge_next(&list, &purge);)
        count++;
    return count;
}

Text purge_first(Text list, size_t size) {
    size_t taken = 0;
    Text rest = list;
    for (Purge purge; purge_next(&rest, &purge) && list.size - rest.size <= size;)
        taken = list.size - rest.size;
    return text_first(list, taken);
}
