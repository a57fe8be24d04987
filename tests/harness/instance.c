#include "harness/instance.h"

#include "harness/redis.h"

#include <dirent.h>
#include <libgen.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static Instance *started[64];
static int started_count;
const char *shared_redis_url;

const char *binary_path(void) {
    char self[4096] = "";
    REQUIRE(readlink("/proc/self/exe", self, sizeof self - 1) > 0, "cannot find this program");
    return format("%s/corral", dirname(self));
}

/* A busy machine must not make Redis look lost, unless a test sets its own deadlines. */
static void write_conf(const Instance *instance) {
    write_file(format("%s.conf", instance->name),
               format("%s[route /]\n%s\n",
                      strstr(instance->conf, "[redis]") ? "" : "[redis]\ntimeout = 5s\n",
                      instance->conf));
}

char *instance_log(const Instance *instance) {
    return read_file(format("%s.log", instance->name));
}

static bool has_started(const Instance *instance, int earlier_starts) {
    REQUIRE(waitpid(instance->pid, NULL, WNOHANG) == 0, "it did not start: %s",
            instance_log(instance));
    return count_of(instance_log(instance), " is ready") > earlier_starts;
}

void instance_resume(Instance *instance) {
    int starts = count_of(instance_log(instance), " is ready");
    instance->pid = spawn(
        format("%s.log", instance->name),
        format("%s\nexec %s -c %s.conf %s --listen %d --admin %d --upstream %s %s",
               instance->prelude ? instance->prelude : "", instance->binary, instance->name,
               strstr(instance->conf, "workers =") ? "" : "--workers 2", instance->port,
               instance->admin, instance->upstream,
               instance->redis && *instance->redis ? format("--redis '%s'", instance->redis) : ""));
    AWAIT(has_started(instance, starts));
}

Instance *instance_launch(Instance wishes) {
    Instance *instance = started[started_count++] = scratch(sizeof *instance);
    *instance =
        (Instance){.conf = wishes.conf ? wishes.conf : "",
                   .upstream = wishes.upstream ? wishes.upstream
                                               : format("http://127.0.0.1:%d", origin_port()),
                   .redis = wishes.redis ? wishes.redis : shared_redis_url,
                   .prelude = wishes.prelude,
                   .binary = wishes.binary ? wishes.binary : binary_path(),
                   .port = wishes.port ? wishes.port : reserve_port(),
                   .admin = wishes.admin ? wishes.admin : reserve_port(),
                   .name = format("corral-%d", started_count)};
    write_conf(instance);
    instance_resume(instance);
    return instance;
}

Instance *instance_start(const char *conf) {
    return instance_with(.conf = conf);
}

Instance **fleet_of(int count, const char *conf) {
    Instance **fleet = scratch((size_t)(count + 1) * sizeof(void *));
    if (!shared_redis_url)
        redis_start("");
    for (int i = 0; i < count; i++)
        fleet[i] = instance_start(conf);
    AWAIT(fleet_metric(fleet, "redis_up") == count);
    return fleet;
}

void instance_stop(Instance *instance) {
    REQUIRE(instance->pid > 0, "%s is not running", instance->name);
    kill(instance->pid, SIGCONT);
    kill(instance->pid, SIGTERM);
    instance_await_exit(instance);
}

void instance_await_exit(Instance *instance) {
    int status = reap(instance->pid, 0);
    instance->pid = 0;
    REQUIRE(status == 0, "%s ended with status %d", instance->name, status);
}

void instance_kill(Instance *instance) {
    reap(instance->pid, SIGKILL);
    instance->pid = 0;
}

void instances_stop_all(void) {
    origin_release();
    for (int i = 0; i < started_count; i++)
        if (started[i]->pid)
            instance_stop(started[i]);
}

static int count_reloads(const Instance *instance) {
    const char *log = instance_log(instance);
    return count_of(log, ": reloaded") + count_of(log, "reload is refused");
}

void instance_set_conf(Instance *instance, const char *conf) {
    instance->conf = conf;
    write_conf(instance);
}

pid_t instance_hand_over(Instance *instance) {
    static const char success[] = "handed over to process ";
    size_t start = strlen(instance_log(instance));
    const char *log;
    pid_t old = instance->pid;
    /* The new process becomes this one's child when the old one ends. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    kill(old, SIGUSR2);
    AWAIT(
        (log = instance_log(instance) + start,
         (strstr(log, success) && strstr(log, " is ready")) || strstr(log, "handover is refused")));
    if (!strstr(log, success))
        return 0;
    instance->pid = (pid_t)strtol(strstr(log, success) + strlen(success), NULL, 10);
    return old;
}

void instance_reload(Instance *instance, const char *conf) {
    int before = count_reloads(instance);
    instance_set_conf(instance, conf);
    kill(instance->pid, SIGHUP);
    AWAIT(count_reloads(instance) > before);
}

int instance_descriptors(const Instance *instance) {
    DIR *folder = opendir(format("/proc/%d/fd", instance->pid));
    int count = -2;
    REQUIRE(folder, "%s is gone", instance->name);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int64_t instance_memory(const Instance *instance, const char *name) {
    const char *line = strstr(read_file(format("/proc/%d/status", instance->pid)), name);
    REQUIRE(line, "%s is gone", instance->name);
    return strtoll(line + strlen(name) + 1, NULL, 10) * 1024;
}

Time instance_cpu_time(const Instance *instance) {
    clockid_t clock;
    REQUIRE(clock_getcpuclockid(instance->pid, &clock) == 0, "%s is gone", instance->name);
    return clock_read(clock);
}

int64_t metric(const Instance *instance, const char *name) {
    const char *start = format("\ncorral_%s", name);
    const char *line = strstr(admin(instance, "/metrics", NULL).body, start);
    int64_t total = 0;
    REQUIRE(line, "there is no metric %s", name);
    for (; line; line = strstr(line + 1, start))
        total += strtoll(memrchr(line, ' ', strcspn(line + 1, "\n") + 1), NULL, 10);
    return total;
}

int64_t fleet_metric(Instance **fleet, const char *name) {
    int64_t total = 0;
    for (; *fleet; fleet++)
        total += (*fleet)->pid ? metric(*fleet, name) : 0;
    return total;
}

void send_request(Wire *wire, const char *line, const char *headers, const char *body) {
    wire_send(wire, "%s HTTP/1.1\r\n%s%s%s\r\n%s", line,
              strncmp(headers, "Host:", 5) == 0 ? "" : "Host: localhost\r\n", headers,
              body ? format("Content-Length: %zu\r\n", strlen(body)) : "", body ? body : "");
}

Wire *begin(const Instance *instance, const char *line, const char *headers, const char *body) {
    Wire *wire = wire_open(instance->port);
    send_request(wire, line, headers, body);
    return wire;
}

Message ask(const Instance *instance, const char *line, const char *headers, const char *body) {
    return wire_finish(begin(instance, line, headers, body));
}

Wire *begin_get(const Instance *instance, const char *target) {
    return begin(instance, format("GET %s", target), "", NULL);
}

Message get(const Instance *instance, const char *target) {
    return get_with(instance, target, "");
}

Message get_with(const Instance *instance, const char *target, const char *headers) {
    return ask(instance, format("GET %s", target), headers, NULL);
}

Message admin(const Instance *instance, const char *path, const char *json) {
    return ask(&(Instance){.port = instance->admin}, format("%s %s", json ? "POST" : "GET", path),
               "Content-Type: application/json\r\n", json);
}

void purge_everywhere(Instance *instance, Instance **fleet, const char *json) {
    int64_t before[COUNT(started)];
    for (int i = 0; fleet && fleet[i]; i++)
        before[i] = metric(fleet[i], "purges_total");
    Message answer = admin(instance, "/purge", json);
    REQUIRE(answer.status == 200, "the purge got %d: %s", answer.status, answer.body);
    for (int i = 0; fleet && fleet[i]; i++)
        AWAIT(metric(fleet[i], "purges_total") > before[i]);
}

Herd herd_send(Instance **fleet, int count, const char *target, const char *headers) {
    Herd herd = {scratch((size_t)count * sizeof(void *)), count};
    int size = 1;
    while (fleet[size])
        size++;
    for (int i = 0; i < count; i++)
        herd.wires[i] = begin(fleet[i % size], format("GET %s", target), format(headers, i), NULL);
    return herd;
}

Herd herd_gather(Instance **fleet, int count, const char *target, const char *headers) {
    int64_t waiting = fleet_metric(fleet, "waiting_clients");
    origin_hold(HOLD_HEAD);
    int fetches = origin_count();
    Herd herd = herd_send(fleet, count, target, headers);
    AWAIT(fleet_metric(fleet, "waiting_clients") == waiting + count);
    AWAIT(waiting || origin_count() > fetches);
    return herd;
}

Message *herd_finish(Herd herd) {
    Message *answers = scratch((size_t)herd.count * sizeof *answers);
    origin_release();
    for (int i = 0; i < herd.count; i++)
        answers[i] = wire_finish(herd.wires[i]);
    return answers;
}
