/* Counts rate limits for the whole fleet, in Redis. For this folder. */
#pragma once

#include "base/digest.h"
#include "base/rate.h"
#include "fleet/log.h"

/* What fleet_share_rate does, from the main thread. `log` must outlast the process's requests. */
bool rates_share(const Log *log, Key name, Rate *rate);
