/* The cookies that a route lets the origin see. */
#pragma once

#include "config/config.h"

static inline bool route_filters_cookies(const Route *route) {
    return route->drop_cookies.count || route->keep_cookies.count;
}

static inline Text cookie_name(Text cookie) {
    return text_cut(&cookie, '=');
}

/* Takes the next cookie that the route does not drop, as "name=value". */
bool route_next_cookie(const Route *route, Text *rest, Text *cookie);
