/* The one table of settings. Parsing, defaults, -T, key policy and the reference page all read it.
 */
#pragma once

#include "config/config.h"

typedef enum {
    TYPE_SWITCH, /* bool */
    TYPE_COUNT,  /* int64_t, as are the next three */
    TYPE_SIZE,
    TYPE_DURATION,
    TYPE_CHOICE,
    TYPE_NUMBER, /* double, as is the next */
    TYPE_PERCENT,
    TYPE_TEXT, /* Text, as is the next */
    TYPE_PATH,
    TYPE_LIST, /* Words, as are the rest */
    TYPE_PATHS,
    TYPE_NAMES,
    TYPE_ADDRESSES,
    TYPE_TARGETS,
    TYPE_PURGES,
    TYPE_HEADER,
} SettingType;

enum {
    NEEDS_RESTART = 1,
    IS_SECRET = 2,
    IN_POLICY = 4,       /* entries stored under one value are not served under another */
    QUERY_IS_SECRET = 8, /* a URL, whose query may hold an API key */
    NOT_INHERITED = 64,
    OFF_MAY_BE_A_NAME = 128, /* "off" empties the list only if [defaults] has filled it */
};

typedef struct {
    const char *name;
    size_t offset;
    SettingType type;
    unsigned flags;
    const char *fallback;
    const char *help;
    int64_t least, most; /* `most` is ignored when zero */
    const char *choices; /* separated by spaces */
} Setting;

typedef enum {
    SECTION_SERVER,
    SECTION_ADMIN,
    SECTION_CACHE,
    SECTION_REDIS,
    SECTION_UPSTREAM,
    SECTION_AUTH,
    SECTION_ROUTE,
    SECTION_COUNT
} SectionKind;

typedef struct {
    const char *name;
    const char *argument; /* what follows the name in brackets, if anything */
    size_t offset;        /* within Config, for sections without an argument */
    const Setting *settings;
    size_t count;
} SectionInfo;

#define MEGABYTE ((int64_t)1 << 20)
#define SETTING(Struct, field, kind, ...) \
    { .name = #field, .offset = offsetof(Struct, field), .type = (kind), .fallback = __VA_ARGS__ }

/* Each section's part of the table stands beside its checks. */
extern const SectionInfo server_section, admin_section, cache_section, redis_section,
    upstream_section, auth_section, route_section;
extern const SectionInfo *const section_info[SECTION_COUNT];

static inline void *setting_place(const Setting *setting, const Section *section) {
    return (char *)section + setting->offset;
}

static inline bool setting_is_list(const Setting *setting) {
    return setting->type >= TYPE_LIST;
}

/* These two ignore case, and take '-' for '_'. */
static inline const Setting *section_info_find(const SectionInfo *info, Text name) {
    for (size_t i = 0; i < info->count; i++)
        if (text_like_name(name, text_of(info->settings[i].name)))
            return &info->settings[i];
    return NULL;
}

const Setting *setting_find(SectionKind kind, Text name);
/* The `index`th section of a kind, or NULL past the last. [defaults] is not listed. */
Section *config_section(const Config *config, SectionKind kind, size_t index);
/* Adds the value as a conf file would give it. A TYPE_HEADER list gives one line for each item. */
void setting_print(const Setting *setting, const Section *section, Buffer *out);
