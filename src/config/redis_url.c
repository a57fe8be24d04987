/* The URL of Redis. Errors never quote it, since it may hold a password. */
#include "config/loader.h"

static Text unescaped(Loader *loader, Text text) {
    Buffer plain = {0};
    buffer_add_unescaped(&plain, text);
    return loader_take(loader, &plain);
}

/* The last '@' ends the password, so one that holds '@', '/' or '#' needs no escaping. */
static void take_login(Loader *loader, RedisConfig *redis, Text *rest) {
    const char *at = rest->size ? memrchr(rest->at, '@', rest->size) : NULL;
    if (!at)
        return;
    Text login = text_first(*rest, (size_t)(at - rest->at));
    *rest = text_after(*rest, login.size + 1);
    if (text_has(login, ':'))
        redis->user = unescaped(loader, text_cut(&login, ':'));
    redis->password = unescaped(loader, login);
}

static void parse_seeds(Loader *loader, RedisConfig *redis, Text hosts) {
    redis->is_local = true;
    do {
        Text host;
        int port;
        if (!host_split(text_cut(&hosts, ','), &host, &port) || !host.size) {
            loader_error(loader, "the Redis url has a bad host or port");
            return;
        }
        Buffer seed = {0};
        buffer_format(&seed, text_has(host, ':') ? "[%.*s]:%d" : "%.*s:%d", TEXT_ARGS(host),
                      port                            ? port
                      : redis->mode == REDIS_SENTINEL ? 26379
                                                      : 6379);
        loader_add_word(loader, &redis->seeds, loader_take(loader, &seed));
        redis->is_local &= host_is_loopback(host);
    } while (hosts.size);
    if (redis->mode == REDIS_STANDALONE && redis->seeds.count > 1)
        loader_error(loader, "several Redis hosts need redis+sentinel:// or redis+cluster://");
}

static void parse_socket_seed(Loader *loader, RedisConfig *redis, Text path) {
    Buffer seed = {0};
    Address address;
    buffer_format(&seed, "unix:%.*s", TEXT_ARGS(path));
    if (!address_parse(buffer_text(&seed), &address))
        loader_error(loader, "the Redis socket's path is empty or too long");
    loader_add_word(loader, &redis->seeds, loader_take(loader, &seed));
    redis->is_local = true;
}

static void parse_database(Loader *loader, RedisConfig *redis, Text number) {
    if (number.size && !text_to_number(number, &redis->database))
        loader_error(loader, "the Redis database must be a number, as in redis://host:6379/2");
    if (redis->database && redis->mode == REDIS_CLUSTER)
        loader_error(loader, "a Redis Cluster has only database 0");
}

static Text parse_options(Loader *loader, RedisConfig *redis, Text query) {
    Text prefix = {0};
    while (query.size) {
        Text value = text_cut(&query, '&');
        Text name = text_cut(&value, '=');
        if (text_like(name, TEXT("prefix")))
            prefix = unescaped(loader, value);
        else if (text_like(name, TEXT("db")))
            parse_database(loader, redis, value);
        else
            loader_error(loader, "the Redis url's only options are prefix and db");
    }
    return prefix;
}

Text redis_url_parse(Loader *loader, RedisConfig *redis) {
    Text rest = redis->url;
    Text scheme = text_cut(&rest, ':');
    bool is_socket = text_like_any(scheme, "unix redis+unix");
    bool has_slashes = text_starts(rest, TEXT("//"));
    rest = text_after(rest, has_slashes ? 2 : 0);
    redis->secure = text_starts_like(scheme, TEXT("rediss"));
    if (text_like_any(scheme, "redis+sentinel rediss+sentinel")) {
        redis->mode = REDIS_SENTINEL;
    } else if (text_like_any(scheme, "redis+cluster rediss+cluster")) {
        redis->mode = REDIS_CLUSTER;
    } else if (!is_socket && !(has_slashes && text_like_any(scheme, "redis rediss"))) {
        loader_error(loader, "the Redis url must start with redis://, rediss://, unix://, "
                             "redis+sentinel:// or redis+cluster://");
        return (Text){0};
    }
    take_login(loader, redis, &rest);
    Text place = text_cut(&rest, '?');
    if (is_socket) {
        parse_socket_seed(loader, redis, place);
        return parse_options(loader, redis, rest);
    }
    parse_seeds(loader, redis, text_cut(&place, '/'));
    if (redis->mode == REDIS_SENTINEL) {
        redis->master = unescaped(loader, text_cut(&place, '/'));
        if (!redis->master.size)
            loader_error(loader, "name the master, as in redis+sentinel://host:26379/mymaster");
    }
    parse_database(loader, redis, place);
    return parse_options(loader, redis, rest);
}
