#include "observe/advisor.h"

#include "base/loop.h"
#include "base/metrics.h"
#include "observe/advice.h"
#include "observe/sighting.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

enum { QUEUE_BYTES_MAX = 8 << 20, UNJUDGED_MAX = 256 };

/* Workers never wake the thread, which would cost them more than the sample does. Under load it
 * comes more often, so that samples are still in the CPU's cache, and their memory is soon used
 * again. */
static const Time collection_gap = 20 * MILLISECOND, busy_gap = 3 * MILLISECOND;
enum { BUSY_BATCH = 30 };

struct Advisor {
    _Atomic AdvisorState state;
    _Atomic(const char *) cause; /* of an early end */
    atomic_size_t requests;
    atomic_bool is_stopping;

    /* The main thread's while it is idle, and otherwise the advisor's. Both may read. */
    Loop *loop;
    Task start;
    Timer timer;
    Config *config;
    Trace *trace;
    Time began, duration;
    uint64_t number;
    json_t *result;
    struct {
        Sample *sample;
        Caller *caller;
    } unjudged[UNJUDGED_MAX]; /* waiting for a check_url */
    size_t unjudged_count;

    pthread_mutex_t lock;
    List queue;
    size_t queue_bytes, missed;
};

static void move(Advisor *advisor, AdvisorState next) {
    pthread_mutex_lock(&advisor->lock);
    assert(next == (advisor->state + 1) % (ADVISOR_THINKING + 1));
    advisor->state = next;
    pthread_mutex_unlock(&advisor->lock);
}

Advisor *advisor_new(void) {
    Advisor *advisor = calloc(1, sizeof *advisor);
    if (advisor) {
        pthread_mutex_init(&advisor->lock, NULL);
        list_init(&advisor->queue);
    }
    return advisor;
}

bool advisor_is_watching(const Advisor *advisor) {
    return atomic_load_explicit(&advisor->state, memory_order_relaxed) == ADVISOR_WATCHING;
}

static size_t size_of(const Sample *sample) {
    size_t size = sizeof *sample + sizeof *sample->request + sample->block.room +
                  2 * sample->request->http.target.size;
    FIELDS_EACH (field, &sample->request->http.fields)
        size += sizeof *field + field->name.size + field->value.size;
    return size;
}

void advisor_add(Advisor *advisor, Sample *sample) {
    size_t size = size_of(sample);
    pthread_mutex_lock(&advisor->lock);
    bool is_wanted = advisor->state == ADVISOR_WATCHING;
    bool is_taken = is_wanted && advisor->queue_bytes + size <= QUEUE_BYTES_MAX;
    if (is_taken) {
        list_append(&advisor->queue, &sample->link);
        advisor->queue_bytes += size;
    }
    if (is_wanted && !is_taken)
        advisor->missed++;
    pthread_mutex_unlock(&advisor->lock);
    if (!is_taken)
        sample_free(sample);
}

static void take(Advisor *advisor, Sample *sample) {
    bool is_wanted =
        !trace_is_full(advisor->trace) && sample->request->route->config == advisor->config;
    Caller *caller = is_wanted ? sighting_add(advisor->trace, sample) : NULL;
    if (caller && advisor->unjudged_count < UNJUDGED_MAX) {
        advisor->unjudged[advisor->unjudged_count].sample = sample;
        advisor->unjudged[advisor->unjudged_count++].caller = caller;
    } else {
        sample_free(sample);
    }
}

/* Lets go of those that have passed, and of those that ended before `oldest`. */
static void judge_again(Advisor *advisor, Time oldest) {
    for (size_t i = advisor->unjudged_count; i-- > 0;) {
        Sample *sample = advisor->unjudged[i].sample;
        if (!trace_is_full(advisor->trace))
            sighting_judge(advisor->trace, advisor->unjudged[i].caller, sample);
        if (advisor->unjudged[i].caller->auth || sample->ended < oldest) {
            sample_free(sample);
            advisor->unjudged[i] = advisor->unjudged[--advisor->unjudged_count];
        }
    }
}

static void collect(Advisor *advisor) {
    List batch;
    list_init(&batch);
    pthread_mutex_lock(&advisor->lock);
    list_move_all(&batch, &advisor->queue);
    advisor->queue_bytes = 0;
    pthread_mutex_unlock(&advisor->lock);
    for (List *link; (link = list_take(&batch));)
        take(advisor, OWNER_OF(link, Sample, link));
    advisor->requests = advisor->trace->count;
}

static void conclude(Advisor *advisor) {
    const char *cause = trace_is_full(advisor->trace) ? "its memory was full" : advisor->cause;
    Time watched = MIN(clock_now() - advisor->began, advisor->duration);
    move(advisor, ADVISOR_THINKING);
    collect(advisor);
    judge_again(advisor, NEVER);
    BUFFER_ON_STACK(preface, 512);
    if (cause)
        buffer_format(&preface, "The watch ended early, because %s.\n", cause);
    if (advisor->missed)
        buffer_format(&preface, "%zu more requests came too fast to be looked at.\n",
                      advisor->missed);
    if (metric_read(METRIC_INSTANCES) > 1)
        buffer_add(&preface, TEXT("This instance is one of a fleet. It saw only its own share of "
                                  "the writes, so some purges may be missing.\n"));
    Survey *survey = survey_make(advisor->trace, advisor->config, watched, &advisor->is_stopping);
    advisor->result = survey ? advice_make(survey, buffer_text(&preface)) : NULL;
    survey_free(survey);
    trace_free(advisor->trace);
    config_release(advisor->config);
    move(advisor, ADVISOR_IDLE);
}

static void on_tick(void *owner) {
    Advisor *advisor = owner;
    judge_again(advisor, clock_now() - 2 * SECOND);
    size_t before = advisor->requests;
    collect(advisor);
    if (advisor->cause || trace_is_full(advisor->trace) ||
        clock_now() - advisor->began >= advisor->duration)
        conclude(advisor);
    else
        timer_set(&advisor->timer,
                  advisor->requests - before >= BUSY_BATCH ? busy_gap : collection_gap);
}

static bool start_thread(Advisor *advisor) {
    Loop *loop = loop_new();
    if (!loop)
        return false;
    task_init(&advisor->start, loop, on_tick, advisor);
    timer_init(&advisor->timer, loop, on_tick, advisor);
    advisor->loop = loop_start(loop, "corral-advice") ? loop : NULL;
    return advisor->loop != NULL;
}

bool advisor_start(Advisor *advisor, Config *config, Time duration) {
    if ((!advisor->loop && !start_thread(advisor)) || !(advisor->trace = trace_new()))
        return false;
    json_decref(advisor->result);
    advisor->result = NULL;
    advisor->config = config_hold(config);
    advisor->began = clock_now();
    advisor->duration = duration;
    advisor->number++;
    advisor->cause = NULL;
    advisor->requests = 0;
    pthread_mutex_lock(&advisor->lock);
    advisor->missed = 0;
    pthread_mutex_unlock(&advisor->lock);
    move(advisor, ADVISOR_WATCHING);
    task_post(&advisor->start);
    return true;
}

void advisor_finish(Advisor *advisor, const char *cause) {
    advisor->cause = cause;
}

AdvisorProgress advisor_progress(Advisor *advisor) {
    return (AdvisorProgress){advisor->state, advisor->number,
                             MIN(clock_now() - advisor->began, advisor->duration),
                             advisor->duration, advisor->requests};
}

json_t *advisor_result(Advisor *advisor) {
    return advisor->state == ADVISOR_IDLE ? advisor->result : NULL;
}

void advisor_stop(Advisor *advisor) {
    advisor->is_stopping = true;
    if (advisor->loop)
        loop_stop(advisor->loop);
}
