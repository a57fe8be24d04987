#include "route/cookies.h"

bool route_next_cookie(const Route *route, Text *rest, Text *cookie) {
    while (rest->size) {
        *cookie = text_trim(text_cut(rest, ';'));
        Text name = cookie_name(*cookie);
        if (cookie->size && !words_match(&route->drop_cookies, name) &&
            (!route->keep_cookies.count || words_match(&route->keep_cookies, name)))
            return true;
    }
    return false;
}
