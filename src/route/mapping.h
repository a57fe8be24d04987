/* Between the URLs that clients use and the origin's own, which differ by a stripped prefix and the
 * upstream's path. */
#pragma once

#include "config/config.h"
#include "http/message.h"

bool route_rewrites_path(const Route *route);
/* Adds `target`, one of the request's two, as the origin gets it, before the upstream's own path.
 */
void mapping_add_origin_target(Buffer *out, const Route *route, Text target);
/* Adds the path by which a client reaches `url`. False if that is not one of the origin's own. */
bool mapping_add_client_url(Buffer *out, const Route *route, Text url);
/* Makes a Location, Content-Location or Link that names the origin name the same thing through us.
 * The new values are kept in `storage`. */
void mapping_rewrite_locations(Fields *response, const Route *route, Buffer *storage);
