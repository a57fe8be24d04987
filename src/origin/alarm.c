#include "origin/alarm.h"

#include "base/text.h"

/* A look at the alarms walks them all, so the more there are, the longer until the next look. */
static const Time rest_per_alarm = 10;

static void set_timer(Alarms *alarms, Time due) {
    alarms->timer_due = due;
    if (due != NEVER)
        timer_set(&alarms->timer, due - clock_now());
}

static void ring_ready(void *owner) {
    Alarms *alarms = owner;
    List batch;
    list_init(&batch);
    list_move_all(&batch, &alarms->ready);
    for (List *link; (link = list_take(&batch));) {
        const Alarm *alarm = OWNER_OF(link, Alarm, link);
        alarm->action(alarm->owner);
    }
}

static void look(void *owner) {
    Alarms *alarms = owner;
    Time now = clock_now();
    Time earliest = NEVER;
    Time rest = MILLISECOND;
    LIST_EACH (link, &alarms->waiting) {
        Alarm *alarm = OWNER_OF(link, Alarm, link);
        if (alarm->due <= now)
            alarm_set_soon(alarm);
        else
            earliest = MIN(earliest, alarm->due);
        rest += rest_per_alarm;
    }
    set_timer(alarms, MAX(earliest, now + rest));
}

void alarms_init(Alarms *alarms, Loop *loop) {
    list_init(&alarms->waiting);
    list_init(&alarms->ready);
    timer_init(&alarms->timer, loop, look, alarms);
    task_init(&alarms->task, loop, ring_ready, alarms);
    alarms->timer_due = NEVER;
}

void alarm_set(Alarm *alarm, Time due) {
    list_remove(&alarm->link);
    list_append(&alarm->alarms->waiting, &alarm->link);
    alarm->due = due;
    if (due < alarm->alarms->timer_due)
        set_timer(alarm->alarms, due);
}

void alarm_set_soon(Alarm *alarm) {
    Alarms *alarms = alarm->alarms;
    if (list_is_empty(&alarms->ready))
        task_post(&alarms->task);
    list_remove(&alarm->link);
    list_append(&alarms->ready, &alarm->link);
}
