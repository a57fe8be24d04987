/* The settings of a [route], and the tree in which route/match.h finds it. */
#pragma once

#include "config/auth.h"
#include "config/upstream.h"

#include <stdatomic.h>

enum { PATTERN_SEGMENTS_MAX = 32 };

typedef enum { ON_MISS_WAIT, ON_MISS_RETRY } OnMiss;
typedef enum { GRAPHQL_PURGE_ENDPOINT, GRAPHQL_PURGE_OBJECTS } GraphqlPurge;
typedef enum { UNKNOWN_HASH_PASS, UNKNOWN_HASH_ASK } UnknownHash;

typedef enum {
    PATH_IS_PREFIX, /* whatever follows matches too */
    PATH_IS_WHOLE,  /* with or without a trailing slash */
    PATH_IS_EXACT,
} PathKind;

typedef struct {
    int status;
    Time ttl;
} StatusTtl;

typedef struct Route {
    Section section;
    Text upstream_name, auth_name;
    Words share_by;
    Time ttl, not_found_ttl, min_ttl, max_ttl, stale_while_revalidate, stale_if_error;
    bool heuristic, ignore_cache_control, strip_set_cookie, allow_client_no_cache, bypass;
    bool sort_query, pass_host, strip_prefix, compress, refresh_popular, refuse_writes, pass_tags;
    Words methods, drop_query, keep_query, key_headers, key_cookies, drop_cookies, keep_cookies;
    Words set_request_header, remove_request_headers, set_response_header, remove_response_headers;
    Words bypass_headers, bypass_cookies, bypass_query, status_ttl;
    Words tags, tag_headers, on_write_purge, keep_warm, warm_header;
    int64_t max_body, max_concurrent, on_miss, retry_status, graphql_purge, graphql_unknown_hash;
    Text max_rate, retry_body, retry_content_type;
    Time wait_timeout, fill_timeout, refresh_lead;
    double refresh_beta, jitter;

    /* From its name. All are empty for [defaults]. */
    Words accepted_methods; /* none for all */
    Text host;
    Text path;   /* with its placeholders, and without a final "*" or "{$}" */
    Text prefix; /* the path up to its first placeholder */
    PathKind path_kind;

    Config *config;
    const UpstreamConfig *upstream; /* NULL only for [defaults], when no upstream is the default */
    const AuthConfig *auth;         /* NULL if anyone may use the cache */
    StatusTtl *status_ttls;         /* one for each of status_ttl */
    RateWindows rate_windows;
    Key policy; /* the upstream, and every setting that decides what is shared */
    /* Set before the first request, by the parts that own them. */
    struct Gate *gate;
    struct Rate *rate; /* NULL if it has no limit, of its own or at the origin */
    struct RouteCounters *counters;
    /* The only members that change. */
    atomic_uint hints_given;       /* which hints the log has had */
    atomic_bool has_reported_skew; /* set on [defaults] alone */
} Route;

/* The routes that end at one node. Those that name methods come first. */
typedef struct RouteChoice {
    const Route *route;
    struct RouteChoice *next;
} RouteChoice;

/* A radix tree over each route's host and path. */
typedef struct RouteNode {
    Text label;   /* the text that leads here; empty after a placeholder */
    char *firsts; /* the first byte of each child's label */
    struct RouteNode **children;
    size_t child_count;
    struct RouteNode *placeholder;
    RouteChoice *closed, *open; /* routes whose path ends here, and whose prefix does */
} RouteNode;

static inline RouteNode *route_node_child(const RouteNode *node, char first) {
    const char *found = node->child_count ? memchr(node->firsts, first, node->child_count) : NULL;
    return found ? node->children[found - node->firsts] : NULL;
}

static inline bool route_accepts_method(const Route *route, Text method) {
    const Words *methods = &route->accepted_methods;
    return !methods->count || words_match(methods, method);
}

/* Takes a path or a template up to the end of its next "{name}". `name` is empty if none is left.
 */
static inline Text pattern_next(Text *rest, Text *name) {
    Text literal = text_cut(rest, '{');
    *name = text_cut(rest, '}');
    return literal;
}
