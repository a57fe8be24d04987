#include "daemon/daemon.h"

#include "base/log.h"
#include "base/machine.h"
#include "base/version.h"
#include "daemon/control.h"
#include "daemon/predecessor.h"
#include "daemon/preflight.h"
#include "daemon/service.h"
#include "daemon/successor.h"
#include "daemon/system.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A predecessor's drain began earlier, so it ends earlier, unless its drain_timeout was longer. */
static const Time predecessor_allowance = MINUTE;

typedef enum {
    STARTING,
    SERVING,
    HANDING_OVER, /* serving, while a successor starts */
    DELAYING,     /* serving, but no longer ready */
    DRAINING,
    RETIRING, /* draining, while the successor serves */
} Phase;

typedef struct {
    Phase phase;
    char **arguments;
    Service service;
    Control control;
    Successor successor;
    int upgrade_caller;
    Timer timer;
    Time drain_deadline;
} Daemon;

/* The process ends without taking this apart, so it is in sight of a leak checker to the last. */
static Daemon process;

static void enter(Daemon *daemon, Phase next) {
    static const unsigned moves[RETIRING + 1] = {
        [STARTING] = STATE(SERVING),
        [SERVING] = STATE(HANDING_OVER) | STATE(DELAYING),
        [HANDING_OVER] = STATE(SERVING) | STATE(RETIRING),
        [DELAYING] = STATE(DRAINING),
    };
    MACHINE_MOVE(daemon->phase, next, moves);
}

static void log_lines(void (*log)(const char *format, ...), Text lines) {
    while (lines.size) {
        Text line = text_cut(&lines, '\n');
        log("%.*s", TEXT_ARGS(line));
    }
}

static void refuse(int caller, Text causes, const char *outcome) {
    Buffer lines = {0};
    buffer_format(&lines, "%.*s%s\n", TEXT_ARGS(causes), outcome);
    log_lines(log_error, causes);
    log_error("%s", outcome);
    control_answer(caller, false, buffer_text(&lines));
    buffer_free(&lines);
}

static bool is_free(const Daemon *daemon, Buffer *errors) {
    if (daemon->phase != SERVING)
        buffer_add(errors, daemon->phase == HANDING_OVER ? TEXT("a handover is under way\n")
                                                         : TEXT("this process is stopping\n"));
    return daemon->phase == SERVING;
}

static void reload(Daemon *daemon, int caller) {
    Buffer warnings = {0};
    Buffer errors = {0};
    bool is_reloaded = is_free(daemon, &errors);
    if (is_reloaded) {
        system_notify("RELOADING=1");
        is_reloaded = service_reload(&daemon->service, &warnings, &errors);
        metric_set(METRIC_RELOAD_FAILED, !is_reloaded);
        metric_add(METRIC_RELOADS, is_reloaded);
        system_notify("READY=1");
    }
    if (is_reloaded) {
        log_lines(log_warning, buffer_text(&warnings));
        log_info("reloaded");
        buffer_add(&warnings, TEXT("reloaded\n"));
        control_answer(caller, true, buffer_text(&warnings));
    } else {
        refuse(caller, buffer_text(&errors), "the reload is refused; the settings in force stay");
    }
    buffer_free(&warnings);
    buffer_free(&errors);
}

/* Draining */

/* A predecessor is waited for, since its purges reach a successor only through this process. */
static void stop_when_idle(void *owner) {
    Daemon *daemon = owner;
    Service *service = &daemon->service;
    Time overdue = clock_now() - daemon->drain_deadline;
    bool is_idle = service_is_idle(service);
    bool has_admin_calls = daemon->phase == RETIRING && service->admin.connection_count;
    if (((!is_idle || has_admin_calls) && overdue < 0) ||
        (relay_is_linked(service->relay, PREDECESSOR) && overdue < predecessor_allowance)) {
        timer_set(&daemon->timer, 5 * MILLISECOND);
        return;
    }
    if (!is_idle)
        log_warning("drain_timeout has passed; cutting %zu connections",
                    (size_t)service->proxy->load.connections);
    loop_quit(service->loop);
}

static void drain(Daemon *daemon) {
    Service *service = &daemon->service;
    daemon->drain_deadline = clock_now() + service->config->server.drain_timeout;
    proxy_drain(service->proxy);
    log_info("draining");
    timer_init(&daemon->timer, service->loop, stop_when_idle, daemon);
    timer_set(&daemon->timer, 0);
}

static void end_delay(void *owner) {
    Daemon *daemon = owner;
    enter(daemon, DRAINING);
    listeners_close(&daemon->service.listeners, false);
    drain(daemon);
}

static void exit_at_once(int signal) {
    _exit(EXIT_FAILURE);
}

/* The second signal must work even while this thread is busy with the snapshot. */
static void begin_stopping(Daemon *daemon) {
    Service *service = &daemon->service;
    if (service->admin.is_draining)
        exit_at_once(SIGTERM);
    signal(SIGTERM, exit_at_once);
    signal(SIGINT, exit_at_once);
    service->admin.is_draining = true;
    if (daemon->phase == RETIRING)
        return;
    if (daemon->phase == HANDING_OVER)
        successor_cancel(&daemon->successor, "this process was told to stop\n");
    enter(daemon, DELAYING);
    system_notify("STOPPING=1");
    Time least_delay = listeners_prepare_to_close(&service->listeners);
    Time delay = MAX(least_delay, service->config->server.shutdown_delay);
    if (!delay) {
        end_delay(daemon);
        return;
    }
    log_info("no longer ready; serving for another %g s", time_in_seconds(delay));
    timer_init(&daemon->timer, service->loop, end_delay, daemon);
    timer_set(&daemon->timer, delay);
}

/* Handing over */

static void refuse_handover(const Daemon *daemon, int caller, Text causes) {
    if (daemon->phase == SERVING)
        metric_set(METRIC_RELOAD_FAILED, 1);
    refuse(caller, causes, "the handover is refused; this process goes on");
}

static void on_handover_ended(void *owner, Text faults) {
    Daemon *daemon = owner;
    Service *service = &daemon->service;
    enter(daemon, faults.size ? SERVING : RETIRING);
    if (faults.size) {
        refuse_handover(daemon, daemon->upgrade_caller, faults);
        return;
    }
    int pid = (int)daemon->successor.pid;
    BUFFER_ON_STACK(text, 128);
    buffer_format(&text, "MAINPID=%d\nREADY=1", pid);
    system_notify(buffer_string(&text));
    listeners_give_up(&service->listeners);
    server_drain(&service->admin.loopback);
    server_drain(&service->admin.exposed);
    drain(daemon);
    log_info("handed over to process %d", pid);
    buffer_clear(&text);
    buffer_format(&text, "handed over to process %d\n", pid);
    control_answer(daemon->upgrade_caller, true, buffer_text(&text));
}

static bool can_have_successor(const Daemon *daemon, Buffer *errors) {
    if (getpid() == 1) {
        buffer_add(errors, TEXT("corral is process 1, and its container would end with it\n"));
        return false;
    }
    size_t processes = relay_is_linked(daemon->service.relay, PREDECESSOR) ? 3 : 2;
    return preflight_check_handover(processes, preflight_limits(), errors);
}

static void hand_over(Daemon *daemon, int caller) {
    Buffer errors = {0};
    if (is_free(daemon, &errors) && can_have_successor(daemon, &errors) &&
        successor_start(&daemon->successor, daemon->arguments, &daemon->service.listeners,
                        &errors)) {
        enter(daemon, HANDING_OVER);
        daemon->upgrade_caller = caller;
        log_info("starting a new process to take over");
    } else {
        refuse_handover(daemon, caller, buffer_text(&errors));
    }
    buffer_free(&errors);
}

/* Signals and commands */

static void on_order(void *daemon, ControlOrder order, int caller) {
    (order == ORDER_RELOAD ? reload : hand_over)(daemon, caller);
}

static void on_signal(evutil_socket_t number, short what, void *context) {
    Daemon *daemon = context;
    if (number == SIGUSR1)
        service_reopen_log(&daemon->service);
    else if (number == SIGTERM || number == SIGINT)
        begin_stopping(daemon);
    else if (daemon->phase == SERVING || daemon->phase == HANDING_OVER)
        on_order(daemon, number == SIGHUP ? ORDER_RELOAD : ORDER_UPGRADE, NO_CALLER);
}

/* A signal that comes during the start waits for the loop. */
static bool watch_signals(Daemon *daemon) {
    static const int numbers[] = {SIGHUP, SIGUSR1, SIGUSR2, SIGTERM, SIGINT};
    static struct event events[COUNT(numbers)];
    for (size_t i = 0; i < COUNT(numbers); i++) {
        evsignal_assign(&events[i], loop_events(daemon->service.loop), numbers[i], on_signal,
                        daemon);
        if (evsignal_add(&events[i], NULL) != 0)
            return false;
    }
    return true;
}

/* Starting and stopping */

static bool start(Daemon *daemon, Buffer *errors) {
    Service *service = &daemon->service;
    system_prepare();
    service->is_successor = predecessor_find(&service->listeners);
    listeners_inherit_from_systemd(&service->listeners);
    if (!(service->loop = loop_new()) || !watch_signals(daemon) || !service_start(service, errors))
        return false;
    daemon->successor = (Successor){service->loop,  service->cache,    service->fleet,
                                    service->relay, on_handover_ended, daemon};
    daemon->control = (Control){on_order, daemon};
    control_start(&daemon->control, service->loop);
    if (service->is_successor && !predecessor_dismiss(service->relay)) {
        buffer_add(errors, TEXT("the old process has called off the handover\n"));
        return false;
    }
    if (!listeners_serve(&service->listeners, service->proxy, &service->admin))
        return false;
    enter(daemon, SERVING);
    size_t workers = service->listeners.workers;
    log_info("corral " CORRAL_VERSION " is ready, with %zu worker%s", workers,
             workers == 1 ? "" : "s");
    /* systemd listens only to the main process, so a predecessor speaks for its successor. */
    if (!service->is_successor)
        system_notify("READY=1");
    return true;
}

int daemon_run(const ConfigSource *source, char **arguments) {
    Service *service = &process.service;
    Buffer errors = {0};
    service->source = source;
    process.arguments = arguments;
    if (!start(&process, &errors)) {
        Text lines =
            errors.size ? buffer_text(&errors) : TEXT("out of memory, threads or descriptors\n");
        listeners_close(&service->listeners, false);
        listeners_close(&service->listeners, true);
        if (!predecessor_report_failure(lines))
            fwrite(lines.at, 1, lines.size, stderr);
        /* Threads may be running, under which the libraries must not clean up. */
        _exit(EXIT_FAILURE);
    }
    loop_run(service->loop);
    listeners_close(&service->listeners, true);
    service_stop(service, process.phase == RETIRING);
    log_info("stopped");
    return EXIT_SUCCESS;
}
