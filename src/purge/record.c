#include "purge/record.h"

#include "base/digest.h"

Text purge_path_of(Text url) {
    Text rest = url;
    return text_after(url, text_cut(&rest, '/').size);
}

Purge purge_of(PurgeKind kind, Text name, bool is_soft) {
    Purge purge = {.kind = kind, .is_soft = is_soft};
    if (kind == PURGE_URL) {
        /* Two hosts that share a mark purge each other's copy of one path, which is safe. */
        Text path = purge_path_of(name);
        Text host = text_first(name, name.size - path.size);
        purge.name = digest_of(path).high;
        purge.detail = host.size ? (uint16_t)(digest_of(host).high % UINT16_MAX + 1) : 0;
    } else if (kind == PURGE_PREFIX) {
        name = text_first(name, PURGE_PREFIX_MAX);
        purge.name = digest_of(name).high;
        purge.detail = (uint16_t)name.size;
    } else {
        purge.name = digest_of(name).low;
    }
    return purge;
}

void purge_add(Buffer *list, Purge purge) {
    if (!buffer_reserve(list, PURGE_SIZE))
        return;
    buffer_add_binary(list, purge.kind, 1);
    buffer_add_binary(list, purge.is_soft, 1);
    buffer_add_binary(list, purge.detail, 2);
    buffer_add_binary(list, purge.name, 8);
}

bool purge_next(Text *list, Purge *purge) {
    if (list->size < PURGE_SIZE)
        return false;
    purge->kind = (PurgeKind)text_take_binary(list, 1);
    purge->is_soft = text_take_binary(list, 1) != 0;
    purge->detail = (uint16_t)text_take_binary(list, 2);
    purge->name = text_take_binary(list, 8);
    /* Not knowing what a record names, the safe reading is everything. */
    if (purge->kind < PURGE_URL || purge->kind > PURGE_PREFIX ||
        (purge->kind == PURGE_PREFIX && purge->detail > PURGE_PREFIX_MAX))
        *purge = purge_of(PURGE_PREFIX, TEXT(""), false);
    return true;
}
