/* [redis]: its settings, and the checks between them. */
#include "config/loader.h"

#define REDIS(...) SETTING(RedisConfig, __VA_ARGS__)
static const Setting redis_settings[] = {
    REDIS(url, TYPE_TEXT, NULL,
          "The fleet's Redis, in one of [these forms](../fleet.md#redis-urls). Without it, the "
          "instance runs on its own memory.",
          .flags = NEEDS_RESTART | IS_SECRET),
    REDIS(prefix, TYPE_TEXT, "corral",
          "Starts every key. Instances with the same prefix are one fleet.",
          .flags = NEEDS_RESTART),
    REDIS(timeout, TYPE_DURATION, "250ms", "The deadline of each command.", .flags = NEEDS_RESTART,
          .least = MILLISECOND),
    REDIS(lease, TYPE_DURATION, "3s", "How long a dead instance's lease holds up the others.",
          .flags = NEEDS_RESTART, .least = 100 * MILLISECOND),
    REDIS(recheck_within, TYPE_DURATION, "30s",
          "After purges may have been missed, the time over which entries are revalidated.",
          .flags = NEEDS_RESTART, .most = DAY),
    REDIS(ca_file, TYPE_PATH, NULL, "A private CA for `rediss://`.", .flags = NEEDS_RESTART),
    REDIS(client_certificate, TYPE_PATH, NULL,
          "A certificate, with its chain, to show a `rediss://` server that asks for one.",
          .flags = NEEDS_RESTART),
    REDIS(client_key, TYPE_PATH, NULL, "Its private key, unless that is in the same file.",
          .flags = NEEDS_RESTART),
    REDIS(sentinel_password, TYPE_TEXT, NULL, "The password of the Sentinels themselves.",
          .flags = NEEDS_RESTART | IS_SECRET),
};

const SectionInfo redis_section = {"redis", NULL, offsetof(Config, redis), redis_settings,
                                   COUNT(redis_settings)};

static bool has_local_upstream(const Config *config) {
    for (size_t i = 0; i < config->upstream_count; i++)
        for (size_t j = 0; config->upstreams[i]->endpoints && j < config->upstreams[i]->url.count;
             j++)
            if (config->upstreams[i]->endpoints[j].is_local)
                return true;
    return false;
}

void redis_config_finish(Loader *loader, RedisConfig *redis) {
    const Section *section = &redis->section;
    loader_check_readable(loader, SECTION_REDIS, section, "ca_file", redis->ca_file);
    loader_check_readable(loader, SECTION_REDIS, section, "client_certificate",
                          redis->client_certificate);
    loader_check_readable(loader, SECTION_REDIS, section, "client_key", redis->client_key);
    if (redis->client_key.size && !redis->client_certificate.size)
        loader_error(loader, "client_key has no use without client_certificate");
    loader_point_at(loader, SECTION_REDIS, section, "prefix");
    bool has_prefix = loader->line != section->line;
    loader_point_at(loader, SECTION_REDIS, section, "url");
    Text prefix = redis_url_parse(loader, redis);
    if (!loader->error_count && redis->client_certificate.size && !redis->secure)
        loader_error(loader, "client_certificate needs a url that starts with rediss");
    if (prefix.size)
        redis->prefix = prefix;
    if (!loader->error_count && !has_prefix && !prefix.size && !redis->is_local &&
        has_local_upstream(loader->config))
        loader_error(loader,
                     "a loopback or unix upstream may be a different API on each host, so a "
                     "remote Redis needs a prefix that names this one: set [redis] prefix, or "
                     "add ?prefix=NAME to the url");
    loader_point_at(loader, SECTION_REDIS, section, "prefix");
    if (redis->prefix.size > 100 || text_has(redis->prefix, '{') || text_has(redis->prefix, '}') ||
        text_has_control(redis->prefix))
        loader_error(loader, "the Redis prefix takes up to 100 characters, and no braces");
}
