/* Deadlines that are set for every request and almost never reached. Setting one touches neither
 * the loop's timer heap nor a lock: all of a loop's alarms share one timer and one task. They are
 * used on that loop's thread only. */
#pragma once

#include "base/loop.h"

typedef struct {
    List waiting, ready;
    Timer timer;
    Task task;
    Time timer_due;
} Alarms;

typedef struct {
    List link;
    Alarms *alarms;
    Time due;
    Action action;
    void *owner;
} Alarm;

void alarms_init(Alarms *alarms, Loop *loop);

static inline void alarm_init(Alarm *alarm, Alarms *alarms, Action action, void *owner) {
    *alarm = (Alarm){.alarms = alarms, .action = action, .owner = owner};
}

/* It rings once, never before `due`, and later by at most 10 µs for each other alarm. */
void alarm_set(Alarm *alarm, Time due);
/* It rings later in this turn of the loop. */
void alarm_set_soon(Alarm *alarm);

static inline void alarm_cancel(Alarm *alarm) {
    list_remove(&alarm->link);
}
