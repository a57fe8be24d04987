/* Running copies of the real binary, and clients for them. Start them from the test's own thread.
 */
#pragma once

#include "harness/origin.h"

typedef struct {
    /* Any of these may be set before instance_launch. */
    const char *conf;     /* it follows "[route /]" */
    const char *upstream; /* the tests' origin if left out */
    const char *redis;    /* the last Redis started if left out; "" for none */
    const char *prelude;  /* shell commands to run first */
    const char *binary;
    int port, admin;

    pid_t pid;
    const char *name; /* its files are NAME.conf and NAME.log */
} Instance;

/* The binary under test, which lies beside this program. */
const char *binary_path(void);
extern const char *shared_redis_url;

/* Returns once it is serving. */
Instance *instance_launch(Instance wishes);
#define instance_with(...) instance_launch((Instance){__VA_ARGS__})
Instance *instance_start(const char *conf);
/* Starts a Redis unless there is one, and `count` instances that share it. */
Instance **fleet_of(int count, const char *conf);
/* Starts it again after instance_stop or instance_kill. */
void instance_resume(Instance *instance);
/* Requires a clean exit, so that what a sanitizer finds fails the test. */
void instance_stop(Instance *instance);
/* The same for one that has had its signal. */
void instance_await_exit(Instance *instance);
void instance_kill(Instance *instance);
void instances_stop_all(void);
/* Returns once it has taken or refused the conf. */
void instance_reload(Instance *instance, const char *conf);
/* Sends SIGUSR2, and returns once it has handed over or refused to. After a handover `pid` is the
 * new process, and the result is the old one, which the test must reap; after a refusal it is 0. */
pid_t instance_hand_over(Instance *instance);
/* Changes the conf file, and tells nobody. */
void instance_set_conf(Instance *instance, const char *conf);
char *instance_log(const Instance *instance);
int instance_descriptors(const Instance *instance);
/* A line of /proc/PID/status, such as VmRSS, in bytes. */
int64_t instance_memory(const Instance *instance, const char *name);
Time instance_cpu_time(const Instance *instance);

/* The sum of the samples that start with "corral_" and `name`, labels and all. */
int64_t metric(const Instance *instance, const char *name);
int64_t fleet_metric(Instance **fleet, const char *name);

/* `line` is a method and a target. `headers` are whole lines, and `body` may be NULL. */
void send_request(Wire *wire, const char *line, const char *headers, const char *body);
Wire *begin(const Instance *instance, const char *line, const char *headers, const char *body);
Message ask(const Instance *instance, const char *line, const char *headers, const char *body);
Wire *begin_get(const Instance *instance, const char *target);
Message get(const Instance *instance, const char *target);
Message get_with(const Instance *instance, const char *target, const char *headers);
/* A GET, or with `json` a POST, to the admin listener. */
Message admin(const Instance *instance, const char *path, const char *json);
/* Returns once every instance of the fleet, which may be NULL, has applied it. */
void purge_everywhere(Instance *instance, Instance **fleet, const char *json);

typedef struct {
    Wire **wires;
    int count;
} Herd;

/* Spreads clients over the fleet. A %d in `headers` becomes each one's index. */
Herd herd_send(Instance **fleet, int count, const char *target, const char *headers);
/* The same with the origin held, returning once they all wait. */
Herd herd_gather(Instance **fleet, int count, const char *target, const char *headers);
/* Releases the origin, and reads every answer. */
Message *herd_finish(Herd herd);

/* A fleet of one. */
#define ALONE(instance) ((Instance *[]){instance, NULL})
