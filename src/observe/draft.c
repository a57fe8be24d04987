#include "observe/draft.h"

#include "config/settings.h"
#include "http/fields.h"
#include "route/match.h"

static const char *methods_of(const Pattern *pattern) {
    return pattern_shape(pattern)->is_write ? "POST,PUT,PATCH,DELETE" : "GET";
}

static const Setting *setting_at(size_t index) {
    return index < section_info[SECTION_ROUTE]->count
               ? &section_info[SECTION_ROUTE]->settings[index]
               : NULL;
}

static bool must_be_repeated(const Route *route, size_t index) {
    return route != route->config->defaults && route->section.lines[index] &&
           !((route->section.inherited >> index) & 1) &&
           !(setting_at(index)->flags & NOT_INHERITED);
}

static bool can_be_repeated(const Route *route) {
    Buffer values = {0};
    bool has_secret = false;
    for (size_t i = 0; setting_at(i); i++) {
        if (!must_be_repeated(route, i))
            continue;
        has_secret |= setting_at(i)->flags & IS_SECRET;
        setting_print(setting_at(i), &route->section, &values);
    }
    bool is_plain = !strpbrk(buffer_string(&values), "#;\"'${");
    buffer_free(&values);
    return is_plain && !has_secret && !route->strip_prefix && !route->max_concurrent;
}

static bool has_one_route(const Trace *trace, const Pattern *pattern) {
    const Route *route = pattern_shape(pattern)->route;
    Buffer name = {0};
    bool has_one = true;
    pattern_add_name(&name, trace, pattern);
    for (Text rest = text_of(methods_of(pattern)); rest.size;)
        has_one &= route_find(route->config, text_cut(&rest, ','), route->host,
                              text_after(buffer_text(&name), route->host.size)) == route;
    for (size_t i = 0; i < pattern->count; i++)
        has_one &= pattern->items[i]->route == route;
    buffer_free(&name);
    return has_one;
}

const char *draft_obstacle(const Trace *trace, const Pattern *pattern) {
    const Route *route = pattern_shape(pattern)->route;
    if (route->bypass)
        return "has bypass on";
    if (route->path_kind != PATH_IS_PREFIX)
        return "is already for these paths";
    if (!has_one_route(trace, pattern))
        return "shares these paths with another route";
    return can_be_repeated(route) ? NULL : "has settings that a new route cannot repeat";
}

void draft_start(Draft *draft, const Trace *trace, const Pattern *pattern) {
    *draft = (Draft){pattern_shape(pattern)->route};
    buffer_format(&draft->lines, "[route %s ", methods_of(pattern));
    pattern_add_name(&draft->lines, trace, pattern);
    buffer_add(&draft->lines, pattern_shape(pattern)->placeholders ? TEXT("]\n") : TEXT("{$}]\n"));
}

void draft_set(Draft *draft, const char *setting, Text value) {
    draft->written |= 1ULL << (setting_find(SECTION_ROUTE, text_of(setting)) - setting_at(0));
    while (value.size) {
        Text line = text_cut(&value, '\n');
        buffer_format(&draft->lines, "%s = %.*s\n", setting, TEXT_ARGS(line));
    }
}

void draft_extend(Draft *draft, const char *setting, Text items) {
    if (!items.size)
        return;
    Buffer list = {0};
    setting_print(setting_find(SECTION_ROUTE, text_of(setting)), &draft->route->section, &list);
    for (Text item; list_next_item(&items, &item);)
        if (!list_has_item(buffer_text(&list), item))
            buffer_format(&list, "%s%.*s", list.size ? ", " : "", TEXT_ARGS(item));
    draft_set(draft, setting, buffer_text(&list));
    draft->lines.failed |= list.failed;
    buffer_free(&list);
}

void draft_finish(Draft *draft, Buffer *out, bool as_comment) {
    for (size_t i = 0; setting_at(i) && !as_comment; i++) {
        if (!must_be_repeated(draft->route, i) || ((draft->written >> i) & 1))
            continue;
        Buffer value = {0};
        setting_print(setting_at(i), &draft->route->section, &value);
        bool is_off = !value.size && setting_is_list(setting_at(i));
        draft_set(draft, setting_at(i)->name, is_off ? TEXT("off") : buffer_text(&value));
        out->failed |= value.failed;
        buffer_free(&value);
    }
    for (Text rest = buffer_text(&draft->lines); rest.size;) {
        Text line = text_cut(&rest, '\n');
        buffer_format(out, "%s%.*s\n", as_comment ? "#   " : "", TEXT_ARGS(line));
    }
    out->failed |= draft->lines.failed;
    buffer_free(&draft->lines);
}
