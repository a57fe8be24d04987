#include "request/write.h"

#include "auth/auth.h"
#include "base/machine.h"
#include "cache/invalidation.h"
#include "fleet/submit.h"
#include "graphql/operation.h"
#include "request/late_purges.h"

static const Time short_body_time = 10 * MILLISECOND;
static const Time reading_time = 500 * MILLISECOND;

static void move(Write *write, WriteState next) {
    static const unsigned legal[WRITE_STATE_COUNT] = {
        [WRITE_SETTLED] = STATE(WRITE_OPEN),
        [WRITE_OPEN] = STATE(WRITE_READING) | STATE(WRITE_ANSWERED) | STATE(WRITE_PURGING_END) |
                       STATE(WRITE_SETTLED),
        [WRITE_READING] =
            STATE(WRITE_PURGING_HEAD) | STATE(WRITE_PURGING_END) | STATE(WRITE_SETTLED),
        [WRITE_ANSWERED] = STATE(WRITE_PURGING_HEAD) | STATE(WRITE_PURGING_END),
        [WRITE_PURGING_HEAD] = STATE(WRITE_RELAYING) | STATE(WRITE_ENDED),
        [WRITE_RELAYING] = STATE(WRITE_PURGING_END),
        [WRITE_ENDED] = STATE(WRITE_PURGING_END),
        [WRITE_PURGING_END] = STATE(WRITE_SETTLED),
    };
    if (write->state == WRITE_READING)
        mutation_free(write->mutation);
    MACHINE_MOVE(write->state, next, legal);
    if (next == WRITE_PURGING_HEAD || next == WRITE_PURGING_END)
        purge_submit(write->worker->cache, write->worker->fleet, &write->order, &write->purges);
    if (next == WRITE_OPEN) {
        write->worker->load->open_writes++;
        fleet_begin_write(write->worker->fleet);
    } else if (next == WRITE_SETTLED) {
        fleet_end_write(write->worker->fleet);
        write->worker->load->open_writes--;
        buffer_free(&write->purges);
    }
}

static void on_purged(void *owner) {
    Write *write = owner;
    move(write, write->state == WRITE_PURGING_HEAD ? WRITE_RELAYING
                : write->state == WRITE_ENDED      ? WRITE_PURGING_END
                                                   : WRITE_SETTLED);
    task_post(write->wake);
}

static bool has_purges(const Write *write) {
    return write->purges.size || write->purges.failed;
}

static void on_timer(void *owner) {
    Write *write = owner;
    move(write, has_purges(write) ? WRITE_PURGING_HEAD : WRITE_SETTLED);
    if (write->state == WRITE_SETTLED)
        task_post(write->wake);
}

void write_open(Write *write, Worker *worker, const CacheRequest *request, Task *wake) {
    *write = (Write){.worker = worker, .request = request, .wake = wake};
    task_init(&write->order.done, worker->loop, on_purged, write);
    timer_init(&write->timer, worker->loop, on_timer, write);
    move(write, WRITE_OPEN);
}

static bool find_purges(Write *write, int status, const Fields *fields) {
    write->status = status;
    /* Another client may have sent the text of its hash in the meantime. */
    if (graphql_is_persisted(&write->request->http) && !cache_request_may_mutate(write->request))
        return false;
    if (mutation_may_have_run(write->request, status, fields))
        status = 200;
    invalidation_add_write(&write->purges, write->request, status, fields);
    if (status / 100 != 4)
        auth_add_purges(&write->purges, write->request);
    return has_purges(write);
}

void write_take_head(Write *write, int status, const Fields *fields) {
    if (write->state != WRITE_OPEN)
        return;
    bool must_purge = find_purges(write, status, fields);
    if ((write->mutation = mutation_new(write->request, status, fields))) {
        move(write, WRITE_READING);
        timer_set(&write->timer, reading_time);
    } else if (!must_purge) {
        move(write, WRITE_SETTLED);
    } else {
        move(write, WRITE_ANSWERED);
        timer_set(&write->timer, media_is_stream(fields) ? 0 : short_body_time);
    }
}

void write_take_body(Write *write, Text data) {
    if (write->state == WRITE_READING && !mutation_add(write->mutation, data))
        timer_set(&write->timer, 0);
}

/* A 202 promises the work for later, and a gateway's error says nothing of the server behind it. */
static bool may_commit_later(int status, bool is_whole) {
    return !is_whole || !status || status == 202 || status == 502 || status == 504;
}

void write_take_end(Write *write, bool was_sent, bool is_whole) {
    if (write->state == WRITE_SETTLED)
        return;
    if (write->state == WRITE_OPEN && !(was_sent && find_purges(write, 0, &(Fields){0}))) {
        move(write, WRITE_SETTLED);
        return;
    }
    timer_cancel(&write->timer);
    if (write->state == WRITE_READING && is_whole)
        mutation_revise(write->mutation, &write->purges);
    if (!has_purges(write)) {
        move(write, WRITE_SETTLED);
        return;
    }
    if (may_commit_later(write->status, is_whole))
        late_purges_add(write->worker, write->request);
    move(write, write->state == WRITE_PURGING_HEAD ? WRITE_ENDED : WRITE_PURGING_END);
}
