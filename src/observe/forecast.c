#include "observe/forecast.h"

static const double outdated_max = 0.01; /* of the hits */
/* A lifetime must have been seen to pass this many times. */
enum { LIFETIMES_WATCHED = 3 };

Forecast forecast_at(const Series *series, uint64_t links, Time ttl) {
    Forecast forecast = {ttl};
    const Sighting *stored = NULL;
    Time expires = 0;
    bool is_being_written = false;
    for (const Step *step = series->steps; step < series->steps + series->count; step++) {
        const Sighting *sighting = step->sighting;
        if (stored && step->follows && !(step->purged & links) && sighting->began < expires) {
            is_being_written |= (step->overlapped & links) != 0;
            forecast.hit_ratio++;
            forecast.outdated += sighting->answer != stored->answer && !is_being_written;
            forecast.saved += sighting->origin_time;
            continue;
        }
        stored = sighting->prohibition ? NULL : sighting;
        is_being_written = false;
        /* Jitter takes a twentieth off the mean lifetime. */
        expires = sighting->ended +
                  time_scaled(sighting->lifetime > 0 ? sighting->lifetime * SECOND : ttl, 0.95);
    }
    forecast.hit_ratio /= (double)MAX(series->requests, 1);
    forecast.outdated /= (double)MAX(series->requests, 1);
    return forecast;
}

Forecast forecast_best(const Series *series, uint64_t links, Time watched) {
    static const Time ttls[] = {HOUR,       30 * MINUTE, 10 * MINUTE, 5 * MINUTE,  3 * MINUTE,
                                2 * MINUTE, MINUTE,      30 * SECOND, 20 * SECOND, 10 * SECOND,
                                5 * SECOND, 3 * SECOND,  2 * SECOND,  SECOND};
    for (size_t i = 0; i < COUNT(ttls); i++) {
        if (ttls[i] * LIFETIMES_WATCHED > watched)
            continue;
        Forecast forecast = forecast_at(series, links, ttls[i]);
        if (forecast.outdated <= outdated_max * forecast.hit_ratio)
            return forecast;
    }
    return (Forecast){0};
}
