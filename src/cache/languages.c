#include "cache/languages.h"

#include "cache/key.h"

/* Nothing unless exactly one language has the full weight. */
static Text first_language(const Fields *request) {
    Text first = TEXT("");
    size_t count = 0;
    Text rest = fields_get(request, FIELD_ACCEPT_LANGUAGE);
    for (Text item; list_next_item(&rest, &item);) {
        Text language = text_trim(text_cut(&item, ';'));
        if (text_starts_like(text_trim(item), TEXT("q=0")))
            continue;
        first = !item.size || text_starts_like(text_trim(item), TEXT("q=1")) ? language : TEXT("");
        count++;
    }
    return count == 1 && fields_count(request, FIELD_ACCEPT_LANGUAGE) == 1 ? first : TEXT("");
}

static Text language_of(const Entry *variant) {
    return list_has_item(entry_part(variant, PART_VARY), TEXT("accept-language"))
               ? block_get(entry_part(variant, PART_CONTENT), TEXT("content-language"))
               : TEXT("");
}

void languages_note(Store *store, const Ask *ask, const Entry *variant) {
    Text language = language_of(variant);
    if (!language.size)
        return;
    Entry *signpost =
        entry_new_signpost(ask_language_key(ask, entry_part(variant, PART_VARY), language),
                           (Text){(const char *)&variant->node.key, sizeof(Key)}, variant);
    if (signpost)
        store_put(store, signpost);
    entry_release(signpost);
}

Entry *languages_find(Store *store, const Ask *ask, Text vary) {
    Text language = first_language(&ask->request.fields);
    const Entry *signpost =
        language.size ? store_find(store, ask_language_key(ask, vary, language)) : NULL;
    Key key;
    if (!signpost || entry_part(signpost, PART_VARY).size != sizeof key)
        return NULL;
    memcpy(&key, entry_part(signpost, PART_VARY).at, sizeof key);
    Entry *variant = store_find(store, key);
    /* A refresh may have brought another language. */
    return variant && text_like(language_of(variant), language) ? variant : NULL;
}
