#include "http/directives.h"

#include "http/structured.h"

Directives directives_none(void) {
    return (Directives){.max_age = UNSTATED,
                        .s_maxage = UNSTATED,
                        .stale_while_revalidate = UNSTATED,
                        .stale_if_error = UNSTATED,
                        .min_fresh = UNSTATED};
}

static int32_t *seconds_named(Directives *directives, Text name) {
    return text_like(name, TEXT("max-age"))                  ? &directives->max_age
           : text_like(name, TEXT("s-maxage"))               ? &directives->s_maxage
           : text_like(name, TEXT("stale-while-revalidate")) ? &directives->stale_while_revalidate
           : text_like(name, TEXT("stale-if-error"))         ? &directives->stale_if_error
           : text_like(name, TEXT("min-fresh"))              ? &directives->min_fresh
                                                             : NULL;
}

static bool *switch_named(Directives *directives, Text name) {
    return text_like(name, TEXT("public"))             ? &directives->is_public
           : text_like(name, TEXT("private"))          ? &directives->is_private
           : text_like(name, TEXT("no-store"))         ? &directives->no_store
           : text_like(name, TEXT("no-cache"))         ? &directives->no_cache
           : text_like(name, TEXT("must-revalidate"))  ? &directives->must_revalidate
           : text_like(name, TEXT("proxy-revalidate")) ? &directives->proxy_revalidate
           : text_like(name, TEXT("must-understand"))  ? &directives->must_understand
           : text_like(name, TEXT("no-transform"))     ? &directives->no_transform
           : text_like(name, TEXT("only-if-cached"))   ? &directives->only_if_cached
                                                       : NULL;
}

static bool lists_names(Text list) {
    size_t count = 0;
    for (Text name; list_next_item(&list, &name); count++)
        if (!text_is_token(name))
            return false;
    return count > 0;
}

static void apply(Directives *directives, Text name, Text argument) {
    Text bare = text_trim(name);
    int32_t *seconds = seconds_named(directives, bare);
    if (seconds) {
        int64_t number = 0;
        if (bare.size == name.size)
            text_to_number(text_unquote(argument), &number);
        /* RFC 9111 1.2.2: a number too large is the largest that can be held. */
        *seconds = (int32_t)MIN(number, *seconds == UNSTATED ? INT32_MAX : *seconds);
        return;
    }
    bool *on = switch_named(directives, bare);
    bool takes_names = on == &directives->is_private || on == &directives->no_cache;
    if (takes_names && lists_names(text_unquote(argument)) &&
        directives->withheld_count < WITHHELD_LISTS_MAX)
        directives->withheld[directives->withheld_count++] = text_unquote(argument);
    else if (on)
        *on = true;
}

/* Some origins write "private; max-age=0", or leave a quote open. The warning still counts. */
static void apply_malformed(Directives *directives, Text item) {
    directives->is_private |= text_contains_like(item, TEXT("private"));
    directives->no_store |= text_contains_like(item, TEXT("no-store"));
    directives->no_cache |= text_contains_like(item, TEXT("no-cache"));
}

static Directives parse_cache_control(const Fields *fields) {
    Directives directives = directives_none();
    if (!fields_have(fields, FIELD_CACHE_CONTROL))
        return directives;
    FIELDS_EACH (field, fields) {
        Text rest = field->id == FIELD_CACHE_CONTROL ? field->value : TEXT("");
        for (Text item; list_next_item(&rest, &item);) {
            Text argument = item;
            Text name = text_cut(&argument, '=');
            bool is_quoted = text_unquote(argument).size < argument.size;
            if (!text_is_token(name) || (argument.size && !is_quoted && !text_is_token(argument)))
                apply_malformed(&directives, item);
            apply(&directives, name, argument);
        }
    }
    return directives;
}

/* A directive may end in ";NAME", for one cache alone. "max-age=60+30" allows 30 s of stale. */
static Directives parse_surrogate_control(const Fields *fields) {
    Directives directives = directives_none();
    FIELDS_EACH (field, fields) {
        Text rest = field->id == FIELD_SURROGATE_CONTROL ? field->value : TEXT("");
        for (Text device; list_next_item(&rest, &device);) {
            Text argument = text_trim(text_cut(&device, ';'));
            Text name = text_cut(&argument, '=');
            if (device.size && !text_like(text_trim(device), TEXT("corral")))
                continue;
            apply(&directives, name, text_cut(&argument, '+'));
            if (argument.size && text_like(name, TEXT("max-age")))
                apply(&directives, TEXT("stale-if-error"), argument);
        }
    }
    return directives;
}

/* Surrogate-Control's lifetime is for us, and Cache-Control's then for browsers. Whom the response
 * may go to is still for Cache-Control to say. */
static Directives parse_untargeted(const Fields *fields) {
    Directives general = parse_cache_control(fields);
    if (!fields_have(fields, FIELD_SURROGATE_CONTROL))
        return general;
    Directives surrogate = parse_surrogate_control(fields);
    if (surrogate.max_age != UNSTATED) {
        general.is_public |= general.s_maxage > 0;
        general.max_age = surrogate.max_age;
        general.s_maxage = UNSTATED;
        general.no_store = general.no_cache = false;
    }
    if (surrogate.stale_while_revalidate != UNSTATED)
        general.stale_while_revalidate = surrogate.stale_while_revalidate;
    if (surrogate.stale_if_error != UNSTATED)
        general.stale_if_error = surrogate.stale_if_error;
    general.must_understand &= !surrogate.no_store;
    general.no_store |= surrogate.no_store;
    general.no_cache |= surrogate.no_cache;
    general.is_private |= surrogate.is_private;
    return general;
}

static bool apply_targeted(Directives *directives, Text rest) {
    while (rest.size) {
        Text name;
        Item item;
        int64_t number;
        if (!structured_take_member(&rest, &name, &item))
            return false;
        if (seconds_named(directives, name) &&
            (item.is_string || !text_to_number(item.text, &number)))
            return false;
        if (item.is_string || !text_equal(item.text, TEXT("?0")))
            apply(directives, name,
                  item.is_string || seconds_named(directives, name) ? item.text : TEXT(""));
        directives->overrides_expires = true;
    }
    return true;
}

Directives directives_of_response(const Fields *fields) {
    Directives targeted = directives_none();
    if (fields_have(fields, FIELD_CDN_CACHE_CONTROL))
        FIELDS_EACH (field, fields)
            if (field->id == FIELD_CDN_CACHE_CONTROL && !apply_targeted(&targeted, field->value))
                return parse_untargeted(fields);
    if (targeted.max_age != UNSTATED || targeted.s_maxage != UNSTATED)
        return targeted;
    /* It gives no leave to store, so a route's ttl must not get past what Cache-Control forbids. */
    Directives general = parse_untargeted(fields);
    targeted.is_private |= general.is_private;
    targeted.no_store |= general.no_store;
    targeted.no_cache |= general.no_cache;
    if (fields_have(fields, FIELD_SURROGATE_CONTROL))
        targeted.max_age = parse_surrogate_control(fields).max_age;
    return targeted.overrides_expires ? targeted : general;
}

Directives directives_of_request(const Fields *fields) {
    Directives directives = parse_cache_control(fields);
    if (!fields_have(fields, FIELD_CACHE_CONTROL))
        directives.no_cache = fields_have_item(fields, FIELD_PRAGMA, TEXT("no-cache"));
    return directives;
}

bool directives_withhold(const Directives *directives, Text name) {
    for (size_t i = 0; i < directives->withheld_count; i++)
        if (list_has_item(directives->withheld[i], name))
            return true;
    return false;
}
