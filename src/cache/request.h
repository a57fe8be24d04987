/* A request as the cache sees it: routed, cleaned of what the origin will not be told, and keyed.
 *
 * A CacheRequest from cache_request_read is a view that lasts as long as its Request and scratch
 * buffer. One from cache_request_copy owns its text, holds its Config, never changes, and may be
 * shared between threads. */
#pragma once

#include "config/config.h"
#include "http/message.h"
#include "http/reason.h"
#include "route/cookies.h"

typedef struct {
    Request http;
    const Route *route;
    Text target;   /* after the route's query options */
    Reason bypass; /* why the cache must stay out of it */
    Key key;       /* set by cache_request_make_key */
    bool accepts_gzip;
    bool has_credentials; /* keyed or not */
    bool has_unkeyed_credentials;
    bool has_url_secret;    /* a parameter such as access_token; it counts in has_credentials */
    bool has_keyed_cookies; /* its key stands for a cookie, by its value or through auth */
    bool is_admitted;       /* it has passed its route's auth */
    Time admitted_until;
    Key identity;        /* the hash of its share_by values */
    atomic_uint holders; /* 0 in a view; the last member */
} CacheRequest;

/* Removes fields from the request's own array. Sets request.fault if it cannot be served. */
void cache_request_read(CacheRequest *request, const Config *config, const Request *http,
                        Buffer *scratch);
/* True if it may use the cache only once admitted. A browser sends no credential in a preflight. */
static inline bool cache_request_needs_admission(const CacheRequest *request) {
    return request->route->auth && !request_is(&request->http, "OPTIONS");
}

/* True if a request that goes to the origin for this reason may change something there. Give it
 * the whole body, if that is at hand. */
bool cache_request_is_write(const CacheRequest *request, Reason bypass);
/* Why its GraphQL must go past the cache, if it must. It needs the whole body. */
Reason cache_request_examine(const CacheRequest *request);
/* True if it may be a GraphQL mutation. */
bool cache_request_may_mutate(const CacheRequest *request);
/* For a view that has passed its route's auth, before its key is made. `identity` goes into the
 * key, and the headers and cookies that the auth names no longer keep users apart, even where the
 * origin varies on them. Any other credential still does. */
void cache_request_admit(CacheRequest *request, Key identity, Time until);
/* A keyed copy for a GET of `url`, a path or a whole URL. NULL if that is malformed. */
CacheRequest *cache_request_for_url(const Config *config, Text url, Text host, Text block);
/* The same, for any method. */
CacheRequest *cache_request_for_call(const Config *config, Text method, Text url, Text host,
                                     Text block, Text body);
/* A GET, with its route's warm_header. NULL too if no route would cache it, or only for a
 * user who has passed auth. */
CacheRequest *cache_request_to_warm(const Config *config, Text url, Text host);
/* A keyed copy of the same request, as another config reads it. NULL if that refuses it. */
CacheRequest *cache_request_under(const Config *config, const CacheRequest *old);
/* A copy with the same key, for a fetch that no client waits for. It lacks request ids, conditions,
 * the client's wishes and each cookie that the key does not stand for. NULL without memory. */
CacheRequest *cache_request_for_refresh(const CacheRequest *request);
/* Copies a view, or holds a copy once more. NULL without memory. */
CacheRequest *cache_request_copy(const CacheRequest *request);
/* A view of a copy, which lasts as long as that does. */
CacheRequest cache_request_view(const CacheRequest *copy);
void cache_request_release(CacheRequest *request);

/* The name that purges know it by: the normal path and query, after the host on routes where the
 * host matters. Entries keep it, so a credential in the query is replaced by its hash. */
void cache_request_add_url(const CacheRequest *request, Buffer *out);
