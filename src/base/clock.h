/* Moments and durations, in microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t Time;

#define MILLISECOND ((Time)1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

static inline Time clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000;
}

/* Never steps, and keeps counting while the machine sleeps. All ages are measured on it. */
static inline Time clock_now(void) {
    return clock_read(CLOCK_BOOTTIME);
}

/* Since 1970; only for HTTP dates, logs and the snapshot. */
static inline Time clock_wall(void) {
    return clock_read(CLOCK_REALTIME);
}

static inline double time_in_seconds(Time duration) {
    return (double)duration / (double)SECOND;
}

static inline Time time_scaled(Time duration, double factor) {
    return (Time)((double)duration * factor);
}
