#include "proxy/purging.h"

#include "cache/mapping.h"
#include "http/tags.h"
#include "http/target.h"
#include "proxy/deliver.h"
#include "proxy/wait.h"

#include <stdlib.h>

static void add_ask(Buffer *list, const Ask *ask, PurgeKind kind, bool on_every_host,
                    bool is_soft) {
    BUFFER_ON_STACK(url, 512);
    ask_add_url(ask, &url);
    Text name = buffer_text(&url);
    size_t before = list->size;
    purge_add(list, purge_of(kind, on_every_host ? purge_path_of(name) : name, is_soft));
    if (before >= PURGE_SIZE && list->size > before &&
        memcmp(list->at + before - PURGE_SIZE, list->at + before, PURGE_SIZE) == 0)
        list->size = before;
    list->failed |= url.failed;
    buffer_free(&url);
}

static bool add_url(Buffer *list, const Config *config, Text url, Text host, bool on_every_host,
                    bool is_soft) {
    Ask *ask = ask_for_url(config, url, host, TEXT(""));
    if (!ask)
        return false;
    add_ask(list, ask, PURGE_URL, on_every_host, is_soft);
    ask_release(ask);
    return true;
}

bool purging_add_url(Buffer *list, const Config *config, Text url, bool is_soft) {
    bool is_path = text_starts(url, TEXT("/"));
    if (!add_url(list, config, url, TEXT(""), is_path, is_soft))
        return false;
    /* Each host's route may spell the query its own way. */
    for (size_t i = 0; is_path && text_has(url, '?') && i < config->route_count; i++)
        if (config->routes[i]->host.size && text_starts(url, config->routes[i]->prefix))
            add_url(list, config, url, config->routes[i]->host, true, is_soft);
    return true;
}

/* True if something below the prefix is served, on its host, from entries that all hosts share. */
static bool reaches_shared_entries(const Ask *ask) {
    const Config *config = ask->route->config;
    if (ask->route->host.size || !ask->route->pass_host)
        return !ask->route->host.size;
    for (size_t i = 0; i < config->route_count; i++) {
        const Route *route = config->routes[i];
        if (!route->host.size && !route->pass_host && text_starts(route->prefix, ask->target))
            return true;
    }
    return false;
}

static bool may_rewrite_query(const Config *config, Text path) {
    for (size_t i = 0; i < config->route_count; i++)
        if (route_rewrites_query(config->routes[i]) && text_starts(path, config->routes[i]->prefix))
            return true;
    return false;
}

/* The start of a query says nothing of where it is once sorted, so every query goes. */
bool purging_add_prefix(Buffer *list, const Config *config, Text prefix, bool is_soft) {
    Ask *ask = ask_for_url(config, prefix, TEXT(""), TEXT(""));
    if (!ask)
        return false;
    Text path = target_path(ask->request.target);
    if (may_rewrite_query(config, path))
        ask->target = text_first(ask->request.target, path.size + 1);
    add_ask(list, ask, PURGE_PREFIX, !ask->request.host.size || reaches_shared_entries(ask),
            is_soft);
    ask_release(ask);
    return true;
}

/* Leaves the path of an absolute `location`, if it is on the client's host or the origin's. */
static bool take_same_origin(Text *location, const Ask *ask) {
    Text rest = *location;
    Text scheme = text_cut(&rest, '/');
    if (!text_starts(rest, TEXT("/")) || (scheme.size && !text_ends(scheme, TEXT(":"))))
        return !text_has(target_path(scheme), ':');
    Text after = rest = text_after(rest, 1);
    Text authority = text_cut(&rest, '/');
    *location = after.size > authority.size ? text_after(after, authority.size) : TEXT("/");
    bool is_same = text_like(authority, ask->request.host);
    for (size_t i = 0; i < ask->route->upstream->url.count; i++)
        is_same |= text_like(authority, ask->route->upstream->endpoints[i].authority);
    return is_same;
}

static void add_location(Buffer *list, const Ask *ask, Text location) {
    if (!location.size || !take_same_origin(&location, ask))
        return;
    const Route *route = ask->route;
    Text path = target_path(ask->target);
    Text base = route->upstream->endpoints[0].path;
    BUFFER_ON_STACK(url, 512);
    if (location.at[0] != '/') {
        const char *slash = memrchr(path.at, '/', path.size);
        buffer_add(&url, location.at[0] == '?' || !slash
                             ? path
                             : text_first(path, (size_t)(slash - path.at) + 1));
    }
    buffer_add(&url, location);
    add_url(list, route->config, buffer_text(&url), ask->request.host, false, false);
    /* It may be the origin's own path, without the prefix that we cut and with the one we add. */
    if (location.at[0] == '/' && route_rewrites_path(route) && text_starts(location, base)) {
        buffer_clear(&url);
        buffer_add(&url, route->strip_prefix ? route->prefix : TEXT(""));
        buffer_add(&url, text_after(location, base.size));
        add_url(list, route->config, buffer_text(&url), ask->request.host, false, false);
    }
    buffer_free(&url);
}

static void add_group(Text group, void *list) {
    purge_add(list, purge_of(PURGE_TAG, group, false));
}

void purging_add_write(Buffer *list, const Ask *ask, int status, const Fields *response) {
    if (status < 400) {
        add_ask(list, ask, PURGE_URL, false, false);
        add_location(list, ask, fields_get(response, FIELD_LOCATION));
        add_location(list, ask, fields_get(response, FIELD_CONTENT_LOCATION));
    }
    if (fields_have(response, FIELD_CACHE_GROUP_INVALIDATION))
        FIELDS_EACH (field, response)
            if (field->id == FIELD_CACHE_GROUP_INVALIDATION)
                tags_in_field(field->id, field->value, add_group, list);
}

void purging_submit(Proxy *proxy, PurgeOrder *order, const Buffer *list) {
    /* A record of no known kind is read as everything. */
    static const char everything[PURGE_SIZE];
    order->list = list->failed ? (Text){everything, PURGE_SIZE} : buffer_text(list);
    if (proxy->fleet) {
        fleet_purge(proxy->fleet, order);
        return;
    }
    cache_purge(proxy->cache, order->list, 0);
    order->is_logged = true;
    task_post(&order->done);
}

bool purging_is_authorized(const Config *config, Text authorization) {
    return config->admin.token.size && text_like(text_cut(&authorization, ' '), TEXT("bearer")) &&
           text_equal_secret(text_trim(authorization), config->admin.token);
}

typedef struct {
    Client *client;
    Buffer list;
    PurgeOrder order;
} MethodPurge;

static void on_method_purged(void *owner) {
    MethodPurge *purge = owner;
    bool is_logged = purge->order.is_logged;
    if (purge->client->stream)
        deliver_own(purge->client, is_logged ? 200 : 202,
                    TEXT("Content-Type: application/json\r\n"),
                    is_logged ? TEXT("{\"purged\":1,\"pending\":false}\n")
                              : TEXT("{\"purged\":1,\"pending\":true}\n"));
    else
        client_finish(purge->client, ENDED_BY_CLIENT);
    buffer_free(&purge->list);
    free(purge);
}

/* It never goes to the origin, whose 200 would count as a write and purge the URL for anyone. */
void purging_serve_method(Client *client, Text authorization) {
    const Config *config = client->ask->route->config;
    client->report = (Report){.outcome = OUTCOME_ERROR, .forward = "method"};
    if (!purging_is_authorized(config, authorization)) {
        deliver_own(client, config->admin.token.size ? 401 : 403,
                    TEXT("Content-Type: application/json\r\nWWW-Authenticate: Bearer\r\n"),
                    TEXT("{\"error\":\"PURGE needs the admin token\"}\n"));
        return;
    }
    client->report.outcome = OUTCOME_PASS;
    MethodPurge *purge = calloc(1, sizeof *purge);
    if (!purge) {
        deliver_error(client, 503, REASON_NO_MEMORY, 0);
        return;
    }
    if (!(purge->client = wait_for_caller(client))) {
        free(purge);
        return;
    }
    add_ask(&purge->list, purge->client->ask, PURGE_URL, false, false);
    task_init(&purge->order.done, purge->client->worker->loop, on_method_purged, purge);
    purging_submit(purge->client->worker->proxy, &purge->order, &purge->list);
}
