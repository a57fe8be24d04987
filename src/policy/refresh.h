/* When to refresh an entry before it expires. The time and the random draws are arguments. */
#pragma once

#include "cache/lookup.h"

/* How much to take off a new entry's lifetime, for a `draw` in (0, 1]. */
Time refresh_jitter(const Entry *entry, const Route *route, Time now, double draw);

/* How long before expiry XFetch may start. */
Time refresh_window(const Entry *entry, const Route *route);
/* XFetch (Vattani, Chierichetti and Lowenstein, VLDB 2015), for a hit within that window. */
bool refresh_is_drawn(const Entry *entry, const Route *route, Time remaining, double draw);

/* Records a request. A hot entry is written to ten times a second, not once for each hit. */
void refresh_count_demand(Entry *entry, Time now);
/* When the timer should refresh an entry that expires at `expires`. */
Time refresh_due(const Entry *entry, const Route *route, Time expires);
/* True if the entry has been asked for regularly, and recently enough to be wanted at `due`. */
bool refresh_is_wanted(const Entry *entry, Time due, Time now);
/* True if few more requests can be expected before `due`. */
bool refresh_is_last_chance(const Entry *entry, Time due, Time now);

/* True for one caller in each short interval, so that a herd of hits makes one attempt. */
bool refresh_take_turn(Entry *entry, Time now);

/* Sets the time that the entry's next fetch should be expected to take. `measured` runs to the end
 * of the body, and `before` was the last entry's. */
void refresh_record_fetch(Entry *entry, Time measured, Time before, bool was_revalidation);

typedef struct {
    const Lookup *lookup;
    const Route *route;
    bool may_recheck;    /* someone can be asked about an entry in doubt */
    bool may_have_timer; /* with this request */
    bool is_draining;
    Time now;
} Hit;

typedef enum { REFRESH_NOT_YET, REFRESH_STALE, REFRESH_EARLY, REFRESH_BY_TIMER } RefreshAction;

RefreshAction refresh_decide(const Hit *hit, double draw);
