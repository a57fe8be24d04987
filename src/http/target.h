/* Paths and queries: the one spelling that routes and purges match, and a route's query options. */
#pragma once

#include "config/config.h"

static inline Text target_path(Text target) {
    return text_cut(&target, '?');
}

/* With its '?', or nothing. */
static inline Text target_query(Text target) {
    return text_after(target, target_path(target).size);
}

/* True if neither function below would change the path. */
bool path_is_plain(Text path);
/* Normal escapes, no dot segments and no doubled slashes. */
void path_add_normal(Buffer *out, Text path);
/* The same, as the most lenient origin reads it: %2F and '\' are slashes, and ";..." is dropped.
 * Returns true if that reading has a ".." which the strict one has not. */
bool path_add_lenient(Buffer *out, Text path);

/* Adds `text` with every byte as %XX, but for letters, digits, "-._~" and `allowed`. */
void url_add_escaped(Buffer *out, Text text, const char *allowed);

static inline bool route_rewrites_query(const Route *route) {
    return route->sort_query || route->drop_query.count || route->keep_query.count;
}

/* Adds the query, '?' included, after the route has dropped and sorted its parameters. */
void query_add_rewritten(Buffer *out, const Route *route, Text query);

bool query_has_parameter(Text query, const Words *names);
/* The value of the first parameter that is a credential, such as access_token, or nothing. */
Text query_find_credential(Text query);
/* Adds the query with a hash in place of each such value. */
void query_add_without_credentials(Buffer *out, Text query);

/* For logs and pages: hides the value of each parameter that is named like a secret. */
void target_add_without_secrets(Buffer *out, Text target);
