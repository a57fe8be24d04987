#include "wild/episode.h"

#include "harness/redis.h"
#include "wild/api.h"
#include "wild/lanes.h"
#include "wild/origin.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

static const char *other_binary(void) {
    const char *path = getenv("BINARY");
    if (!path || !*path)
        return NULL;
    return path[0] == '/' ? path : format("%s/%s", project, path);
}

/* Only another binary, such as an older release, is excused from a conf. */
static bool is_refused(const char *conf, const char *upstream) {
    if (!other_binary())
        return false;
    write_file("trial.conf", conf);
    return run("%s -t -c trial.conf --upstream %s", other_binary(), upstream).status != 0;
}

static void start_fleet(Instance **fleet, const Shape *shape, const char *conf,
                        const char *upstream) {
    if (shape->has_redis)
        redis_start("");
    for (int i = 0; i < shape->instances; i++)
        fleet[i] = instance_with(.conf = conf, .upstream = upstream, .binary = other_binary());
    if (shape->has_redis)
        AWAIT(fleet_metric(fleet, "redis_up") == shape->instances);
}

/* A process that was dead already shows here too. */
static void stop_fleet(Instance **fleet, Finding *findings) {
    for (int i = 0; fleet[i]; i++)
        kill(fleet[i]->pid, SIGTERM);
    Time end = clock_now() + (findings[FLAW_HANG].detail ? SECOND : PATIENCE);
    for (; *fleet; fleet++) {
        int status = 0;
        pid_t ended;
        while (!(ended = waitpid((*fleet)->pid, &status, WNOHANG)) && clock_now() < end)
            usleep(MILLISECOND);
        if (ended && !status)
            continue;
        const char *fate = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a failing status";
        findings[ended ? FLAW_CRASH : FLAW_HANG] =
            (Finding){format("%s: %s. Its log:\n%.20000s", (*fleet)->name,
                             ended ? fate : "it did not stop", instance_log(*fleet)),
                      -1};
    }
}

static void tell(Episode *episode, const Finding *findings, const char *conf) {
    const Plan *plan = wild_trace.plan;
    for (Flaw flaw = 0; flaw < FLAW_COUNT; flaw++)
        if (findings[flaw].detail)
            snprintf(episode->stories[flaw], STORY_SIZE, "%s\n%d instances, %s Redis, and:\n%s%s",
                     findings[flaw].detail, plan->shape.instances,
                     plan->shape.has_redis ? "with" : "without", conf,
                     wild_history(&wild_trace, findings[flaw].url));
    for (int i = 0; i < plan->step_count; i++) {
        const Act *act = &wild_trace.acts[i];
        const Visit *body = act->ended ? wild_visit_in(&wild_trace, act->answer, "X-Body") : NULL;
        episode->answers += body != NULL;
        episode->reused += body && body->step != i;
    }
}

static void play(const Plan *plan, Episode *episode) {
    Finding findings[FLAW_COUNT] = {0};
    Instance *fleet[MOST_INSTANCES + 1] = {0};
    REQUIRE(mkdir("episode", 0700) == 0 && chdir("episode") == 0, "cannot make a folder");
    wild_trace.plan = plan;
    wild_api_start(&plan->shape);
    int port = wild_origin_start();
    const char *conf = wild_conf(&plan->shape, port);
    const char *upstream = plan->shape.has_tls
                               ? format("https://127.0.0.1:%d", wild_tls_start(port))
                               : format("http://127.0.0.1:%d", port);
    if ((episode->is_refused = is_refused(conf, upstream)))
        return;
    start_fleet(fleet, &plan->shape, conf, upstream);
    wild_trace.began = clock_now();
    if (!wild_run_lanes(fleet)) {
        /* Stopping the fleet frees the clients. The lock keeps the trace as it was. */
        findings[FLAW_HANG] = (Finding){"the clients never finished", -1};
        pthread_mutex_lock(&wild_trace.lock);
        stop_fleet(fleet, findings);
    } else {
        stop_fleet(fleet, findings);
        pthread_mutex_lock(&wild_trace.lock);
    }
    /* A crash explains whatever else went wrong. */
    if (findings[FLAW_CRASH].detail)
        findings[FLAW_HANG].detail = NULL;
    else
        wild_judge(&wild_trace, findings);
    tell(episode, findings, conf);
}

const Episode *wild_run(const Plan *plan) {
    static Episode *episode;
    if (episode)
        munmap(episode, sizeof *episode);
    episode =
        mmap(NULL, sizeof *episode, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(episode != MAP_FAILED, "out of memory");
    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0) {
        play(plan, episode);
        _exit(0);
    }
    int status = reap(pid, 0);
    if (status)
        snprintf(episode->stories[FLAW_BREAKDOWN], STORY_SIZE, "status %d\n%s", status,
                 run("tail -n 40 episode/*.log").output);
    run("rm -rf episode");
    return episode;
}
