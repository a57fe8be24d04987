/* The way to an upstream: the CA that it is checked by, the certificate shown to it, and its proxy.
 */
#pragma once

#include "config/loader.h"

/* Reads and checks those settings, and completes each parsed endpoint. */
void upstream_find_ways(Loader *loader, UpstreamConfig *upstream);
