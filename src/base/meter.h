/* When the requests of one window of time were made, or are booked for, in bounded memory. Requests
 * that are close together share a mark, at the time of the last: a meter errs only towards waiting.
 *
 * It is plain data, and a zeroed one is empty. fleet/rate.lua keeps the same in Redis. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>
#include <stddef.h>

enum { METER_MARKS = 128, MARKS_PER_WINDOW = 32 };

typedef struct {
    Time at;
    int64_t count;
} MeterMark;

typedef struct {
    size_t count;
    MeterMark marks[METER_MARKS]; /* the oldest first */
} Meter;

/* `length` is the window's. */
void meter_add(Meter *meter, Time length, MeterMark mark);
void meter_forget_until(Meter *meter, Time until);
/* Keeps only the newest `count` requests. */
void meter_keep(Meter *meter, int64_t count);
int64_t meter_count_after(const Meter *meter, Time after);
/* The earliest time after which there are at most `count` requests; INT64_MIN if that is all. */
Time meter_time_leaving(const Meter *meter, int64_t count);
/* Whether, from some moment until now, requests came faster than `count` in each `length`, by more
 * than a twentieth of `count`. */
bool meter_is_ahead(const Meter *meter, int64_t count, Time length, Time now);
