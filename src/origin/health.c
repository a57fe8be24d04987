#include "origin/health.h"

#include "base/log.h"
#include "base/version.h"
#include "origin/resend.h"

#include <stdlib.h>

typedef struct {
    HealthChecks *checks;
    Transfer *transfer;
    int status, sends;
} Check;

struct HealthChecks {
    Transport *transport;
    Upstream *upstream;
    Outgoing outgoing;
    Upload upload;
    Timer timer;
    Check each[];
};

static void conclude(Check *check) {
    HealthChecks *checks = check->checks;
    const UpstreamConfig *config = checks->outgoing.upstream;
    size_t index = (size_t)(check - checks->each);
    bool is_healthy = check->status >= 200 && check->status < 400;
    transfer_free(check->transfer);
    check->transfer = NULL;
    if (upstream_set_health(checks->upstream, index, is_healthy))
        (is_healthy ? log_info : log_warning)("upstream %s (%s) %s its health check",
                                              config->section.name.at, config->url.items[index].at,
                                              is_healthy ? "passes" : "fails");
}

static void on_interim(void *check, int status, Fields *fields) {
}

static void on_head(void *check, int status, Fields *fields, int64_t length) {
    ((Check *)check)->status = status;
}

static void on_body(void *check, Text data) {
}

static void send_check(Check *check);

static void on_end(void *owner, const Ending *ending) {
    Check *check = owner;
    Attempt attempt = {.failure = ending->failure,
                       .progress = transfer_progress(check->transfer),
                       .is_idempotent = true,
                       .sends = ++check->sends};
    attempt.progress.has_other_address = false;
    if (resend_decide(&attempt) == RESEND_NEVER) {
        conclude(check);
        return;
    }
    transfer_free(check->transfer);
    send_check(check);
}

static void send_check(Check *check) {
    static const TransferEvents events = {on_interim, on_head, on_body, NULL, on_end};
    HealthChecks *checks = check->checks;
    check->transfer =
        transfer_new(checks->transport, &checks->outgoing.upstream->endpoints[check - checks->each],
                     &checks->outgoing, &events, NULL, check);
    if (check->transfer)
        transfer_start(check->transfer, clock_now());
}

/* A check has until the next one is due. */
static void check_all(void *owner) {
    HealthChecks *checks = owner;
    const UpstreamConfig *config = checks->outgoing.upstream;
    for (size_t i = 0; i < config->url.count; i++) {
        Check *check = &checks->each[i];
        if (check->transfer)
            conclude(check);
        *check = (Check){.checks = checks};
        send_check(check);
    }
    timer_set(&checks->timer, config->health_interval);
}

HealthChecks *health_checks_start(Transport *transport, Upstream *upstream,
                                  const UpstreamConfig *config) {
    HealthChecks *checks = config->health_path.size
                               ? calloc(1, sizeof *checks + config->url.count * sizeof(Check))
                               : NULL;
    if (!checks) {
        /* Nothing would ever put back an address that earlier checks took out. */
        for (size_t i = 0; i < config->url.count; i++)
            upstream_set_health(upstream, i, true);
        return NULL;
    }
    checks->transport = transport;
    checks->upstream = upstream;
    checks->upload.has_ended = true;
    checks->outgoing = (Outgoing){.upstream = config,
                                  .method = TEXT("GET"),
                                  .target = config->health_path,
                                  .block = TEXT("User-Agent: corral/" CORRAL_VERSION "\r\n"),
                                  .upload = &checks->upload};
    timer_init(&checks->timer, transport->loop, check_all, checks);
    check_all(checks);
    return checks;
}

void health_checks_stop(HealthChecks *checks) {
    if (!checks)
        return;
    timer_cancel(&checks->timer);
    for (size_t i = 0; i < checks->outgoing.upstream->url.count; i++)
        transfer_free(checks->each[i].transfer);
    free(checks);
}
