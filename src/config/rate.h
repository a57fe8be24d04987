/* The value of max_rate, such as "5/s, 10000/d" or "100/15m". */
#pragma once

#include "base/budget.h"
#include "config/loader.h"

/* Mistakes are reported where the loader points. Nothing, or "off", is no limit. */
RateWindows rate_parse(Loader *loader, Text value);
