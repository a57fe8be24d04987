#include "config/settings.h"

/* Keeps what helps an operator to recognise the value: a header's name, or a URL's host. */
static void add_hidden(const Setting *setting, Text value, Buffer *out) {
    if (setting->type == TYPE_HEADER) {
        buffer_add(out, text_cut(&value, ':'));
        buffer_add(out, TEXT(": ***"));
    } else if (strcmp(setting->name, "url") != 0) {
        buffer_add(out, TEXT("***"));
    } else if (text_has(value, '@')) {
        Text host =
            text_after(value, (size_t)((char *)memrchr(value.at, '@', value.size) - value.at));
        buffer_add(out, text_cut(&value, ':'));
        buffer_format(out, "://***%.*s", TEXT_ARGS(host));
    } else {
        buffer_add(out, value);
    }
}

static void add_without_query(Text url, Buffer *out) {
    buffer_add(out, text_cut(&url, '?'));
    buffer_add(out, url.size ? TEXT("?***") : TEXT(""));
}

/* What is inherited is a comment, so that it is inherited again when this is read back. */
static void add_name(const Setting *setting, bool is_inherited, Buffer *out) {
    buffer_format(out, "%s%s = ", is_inherited ? "# from [defaults]: " : "", setting->name);
}

static void print_setting(const Setting *setting, const Section *section, bool is_inherited,
                          Buffer *out) {
    Buffer value = {0};
    setting_print(setting, section, &value);
    for (Text rest = buffer_text(&value); rest.size;) {
        Text line = text_cut(&rest, '\n');
        bool looks_like_comment =
            text_contains_like(line, TEXT(" #")) || text_contains_like(line, TEXT(" ;"));
        const char *quote = !looks_like_comment ? "" : text_has(line, '"') ? "'" : "\"";
        add_name(setting, is_inherited, out);
        buffer_add(out, text_of(quote));
        if (setting->flags & IS_SECRET)
            add_hidden(setting, line, out);
        else if (setting->flags & QUERY_IS_SECRET)
            add_without_query(line, out);
        else
            buffer_add(out, line);
        buffer_format(out, "%s\n", quote);
    }
    buffer_free(&value);
}

static bool is_empty_list(const Setting *setting, const Section *section) {
    return setting_is_list(setting) && !((Words *)setting_place(setting, section))->count;
}

/* A route lists every setting in force, and [defaults] only those that it was given. */
static void print_route(const Section *section, const Section *defaults, Buffer *out) {
    for (size_t i = 0; i < route_section.count; i++) {
        const Setting *setting = &route_section.settings[i];
        bool is_inherited = section->inherited >> i & 1;
        if (section->lines[i] && is_empty_list(setting, section)) {
            add_name(setting, is_inherited, out);
            buffer_add(out, TEXT("off\n"));
        } else if (section != defaults || section->lines[i]) {
            print_setting(setting, section, is_inherited, out);
        }
    }
}

void config_print(const Config *config, Buffer *out) {
    for (SectionKind kind = 0; kind < SECTION_ROUTE; kind++) {
        const SectionInfo *info = section_info[kind];
        const Section *section;
        for (size_t index = 0; (section = config_section(config, kind, index)); index++) {
            buffer_format(out, "%s[%s%s%.*s]\n", out->size ? "\n" : "", info->name,
                          info->argument ? " " : "", TEXT_ARGS(section->name));
            for (size_t i = 0; i < info->count; i++)
                print_setting(&info->settings[i], section, false, out);
        }
    }
    const Section *defaults = &config->defaults->section;
    if (defaults->line) {
        buffer_add(out, TEXT("\n[defaults]\n"));
        print_route(defaults, defaults, out);
    }
    const Section *route;
    for (size_t index = 0; (route = config_section(config, SECTION_ROUTE, index)); index++) {
        buffer_format(out, "\n[route %s]\n", route->name.at);
        print_route(route, defaults, out);
    }
}

static bool differs(const Setting *setting, const Section *a, const Section *b) {
    Buffer first = {0};
    Buffer second = {0};
    setting_print(setting, a, &first);
    setting_print(setting, b, &second);
    bool same = text_equal(buffer_text(&first), buffer_text(&second));
    buffer_free(&first);
    buffer_free(&second);
    return !same;
}

void config_list_restarts(const Config *running, const Config *loaded, Buffer *names) {
    for (SectionKind kind = 0; kind < SECTION_UPSTREAM; kind++) {
        const SectionInfo *info = section_info[kind];
        for (const Setting *setting = info->settings; setting < info->settings + info->count;
             setting++)
            if ((setting->flags & NEEDS_RESTART) &&
                differs(setting, config_section(running, kind, 0), config_section(loaded, kind, 0)))
                buffer_format(names, "%s[%s] %s", names->size ? ", " : "", info->name,
                              setting->name);
    }
}
