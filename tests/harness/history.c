#include "harness/history.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer lists[EVENT_KINDS];

#define EACH(event, kind) \
    for (const Event *(event) = (const Event *)(void *)lists[kind].at; \
         (event) != (const Event *)(void *)(lists[kind].at + lists[kind].size); (event)++)

void history_add_event(Event event) {
    pthread_mutex_lock(&lock);
    buffer_add(&lists[event.kind], (Text){(const char *)&event, sizeof event});
    pthread_mutex_unlock(&lock);
}

static size_t count_of_kind(int kind) {
    return lists[kind].size / sizeof(Event);
}

static bool was_killed(int instance, Time from, Time to) {
    EACH (fault, EVENT_FAULT)
        if (fault->fault == FAULT_KILL && fault->instance == instance && fault->start <= to &&
            fault->end >= from)
            return true;
    return false;
}

/* A purge whose instance died is made up for by revalidation, if nothing hid the death. */
static Time deadline_after_death(const Event *purge, int reader, Time died_by) {
    Time deadline = died_by + CHAOS_VANISH_BOUND;
    EACH (fault, EVENT_FAULT)
        if ((fault->instance < 0 || (fault->instance == reader && reader != purge->instance)) &&
            fault->start < deadline && fault->end + CHAOS_RECOVERY > purge->start)
            return NEVER;
    return deadline;
}

/* When the purge must have reached `reader`. */
static Time deadline_of(const Event *purge, int reader) {
    Time deadline = purge->end + CHAOS_PURGE_BOUND;
    EACH (fault, EVENT_FAULT)
        if ((fault->instance < 0 || fault->instance == reader ||
             fault->instance == purge->instance) &&
            fault->start < deadline && fault->end + CHAOS_RECOVERY > purge->start)
            deadline = MAX(deadline, fault->end + CHAOS_RECOVERY);
    if (was_killed(purge->instance, purge->start, deadline))
        return deadline_after_death(purge, reader, deadline);
    return reader == purge->instance ? purge->end : deadline;
}

static void check_read(const Event *read) {
    REQUIRE(!read->is_wrong, "key %d: a torn body, or another user's", read->key);
    REQUIRE(!read->has_failed || was_killed(read->instance, read->start, read->end),
            "key %d: a living instance failed a read", read->key);
    REQUIRE(read->end - read->start < 10 * SECOND, "key %d: a read hung", read->key);
    if (read->has_failed)
        return;
    EACH (purge, EVENT_PURGE)
        if (purge->key == read->key && purge->version > read->version && !purge->has_failed)
            REQUIRE(
                read->start <= deadline_of(purge, read->instance),
                "key %d: instance %d served a purged copy %.2f s after its purge on instance %d",
                read->key, read->instance, time_in_seconds(read->start - purge->end),
                purge->instance);
}

/* Since the key's last quiet moment, each purge allows two fetches, as it may reach a holder just
 * after Redis. So does the revalidation after a death. While a fault is felt, each instance may
 * fetch for itself. */
static void check_fetch(const Event *fetch) {
    Time from = fetch->start - 2 * SECOND;
    int fetches = 0;
    int causes = 0;
    int faults = 0;
    EACH (other, EVENT_FETCH)
        fetches += other->key == fetch->key && other->start >= from && other->start <= fetch->start;
    EACH (fault, EVENT_FAULT)
        faults += fault->start <= fetch->start && fault->end + CHAOS_RECOVERY >= from;
    EACH (purge, EVENT_PURGE)
        causes += purge->key == fetch->key && purge->start <= fetch->start &&
                  purge->end >= from - (faults ? 3 * CHAOS_RECOVERY : CHAOS_PURGE_BOUND);
    EACH (fault, EVENT_FAULT)
        causes += fault->fault == FAULT_KILL && fault->start <= fetch->start &&
                  fault->end + CHAOS_VANISH_BOUND + CHAOS_RECOVERY >= from;
    int allowed = (1 + 2 * causes + faults) * (faults ? CHAOS_INSTANCES : 1);
    REQUIRE(fetches <= allowed,
            "key %d: %d fetches within 2 s, where %d purges and %d faults allow %d", fetch->key,
            fetches, causes, faults, allowed);
}

void history_check(void) {
    pthread_mutex_lock(&lock);
    EACH (read, EVENT_READ)
        check_read(read);
    EACH (fetch, EVENT_FETCH)
        check_fetch(fetch);
    REQUIRE(count_of_kind(EVENT_READ) > 1000 && count_of_kind(EVENT_PURGE) > 30,
            "too little happened");
    printf("chaos, seed %lld: %zu reads, %zu purges and writes, %zu fetches, %zu faults\n",
           (long long)setting_from_environment("SEED", 1), count_of_kind(EVENT_READ),
           count_of_kind(EVENT_PURGE), count_of_kind(EVENT_FETCH), count_of_kind(EVENT_FAULT));
    fflush(stdout);
    pthread_mutex_unlock(&lock);
}
