#include "config/settings.h"

const SectionInfo *const section_info[SECTION_COUNT] = {
    &server_section,   &admin_section, &cache_section, &redis_section,
    &upstream_section, &auth_section,  &route_section};

const Setting *setting_find(SectionKind kind, Text name) {
    return section_info_find(section_info[kind], name);
}

Section *config_section(const Config *config, SectionKind kind, size_t index) {
    if (kind == SECTION_UPSTREAM)
        return index < config->upstream_count ? &config->upstreams[index]->section : NULL;
    if (kind == SECTION_AUTH)
        return index < config->auth_count ? &config->auths[index]->section : NULL;
    if (kind == SECTION_ROUTE)
        return index < config->route_count && config->routes[index]->prefix.size
                   ? &config->routes[index]->section
                   : NULL;
    return index ? NULL : (Section *)((char *)config + section_info[kind]->offset);
}
