/* What the files of this folder share while they build one Config. */
#pragma once

#include "base/table.h"
#include "config/settings.h"

#include <stdalign.h>

enum { LINE_OF_FLAG = -1 };

typedef struct Allocation {
    struct Allocation *next;
    alignas(max_align_t) char bytes[];
} Allocation;

typedef struct {
    const SectionInfo *const *infos; /* section_info, whose own files call the loader */
    Config *config;
    Buffer *errors;
    int error_count;
    bool only_admin;
    Table sections;   /* those with a name, by kind and name */
    int line;         /* where the mistake being looked for would be */
    const char *flag; /* the flag being applied, if any */
} Loader;

void loader_error(Loader *loader, const char *format, ...) PRINTF_LIKE(2);
/* Points later errors at a setting, or at its section if it was not given. */
void loader_point_at(Loader *loader, SectionKind kind, const Section *section, const char *name);

/* These live as long as the Config. A failure is reported, and gives NULL, nothing or false. */
void *loader_alloc(Loader *loader, size_t size);
Text loader_copy(Loader *loader, Text text);
/* Copies the buffer's content, and frees the buffer. */
Text loader_take(Loader *loader, Buffer *buffer);
bool loader_grow(Loader *loader, void *array, size_t count, size_t item_size);
void loader_add_word(Loader *loader, Words *words, Text word);

/* Finds the closest of several names to a mistyped one. */
typedef struct {
    Text typed;
    const char *best;
    size_t distance;
} Spelling;

void spelling_try(Spelling *spelling, const char *name);

/* values.c: parses `value` into its place. A list is added to. */
void setting_parse(Loader *loader, const Setting *setting, Section *section, Text value);
bool duration_parse(Text text, Time *duration);

/* sections.c: `title` is what stands between the brackets. Opening gives NULL after an error. */
Section *section_open(Loader *loader, Text title, SectionKind *kind);
/* Makes Config.defaults, which routes_finish adds to the routes. */
void section_add_defaults(Loader *loader);
void section_set_defaults(Loader *loader, SectionKind kind, Section *section);
void section_set(Loader *loader, SectionKind kind, Section *section, Text name, Text value);

/* file.c */
void file_parse(Loader *loader, Text content);

/* Each checks its own section, and fills in what is derived from it. */
void server_config_finish(Loader *loader, ServerConfig *server);
void upstream_config_finish(Loader *loader, UpstreamConfig *upstream);
void auth_config_finish(Loader *loader, AuthConfig *auth);
void redis_config_finish(Loader *loader, RedisConfig *redis);
void loader_check_readable(Loader *loader, SectionKind kind, const Section *section,
                           const char *name, Text path);

/* Returns the prefix that the URL gives, if any. */
Text redis_url_parse(Loader *loader, RedisConfig *redis);

/* route_name.c: the one spelling of a route's name, or nothing after an error. */
Text route_name_normalise(Loader *loader, Text typed);
/* Fills in what such a name says. */
void route_name_apply(Loader *loader, Route *route, Text name);

/* route_tree.c */
void route_tree_build(Loader *loader);

/* route_checks.c: reports settings of a route that contradict each other. */
void route_check(Loader *loader, Route *route);

/* route.c: gives each route its defaults, upstream, auth and policy. */
void routes_finish(Loader *loader);
