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

void languages_note(Store *store, const CacheRequest *request, const Entry *variant) {
    Text language = language_of(variant);
    if (!language.size)
        return;
    Entry *vary_index = entry_new_vary_index(
        cache_request_language_key(request, entry_part(variant, PART_VARY), language),
        (Text){(const char *)&variant->node.key, sizeof(Key)}, variant);
    if (vary_index)
        store_put(store, vary_index);
    entry_release(vary_index);
}

Entry *languages_find(Store *store, const CacheRequest *request, Text vary) {
    Text language = first_language(&request->http.fields);
    const Entry *vary_index =
        language.size ? store_find(store, cache_request_language_key(request, vary, language))
                      : NULL;
    Key key;
    if (!vary_index || entry_part(vary_index, PART_VARY).size != sizeof key)
        return NULL;
    memcpy(&key, entry_part(vary_index, PART_VARY).at, sizeof key);
    Entry *variant = store_find(store, key);
    /* A refresh may have brought another language. */
    return variant && text_like(language_of(variant), language) ? variant : NULL;
}
