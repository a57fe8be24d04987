/* POST /advice starts a watch or ends it, and GET /advice shows its progress and then its result.
 */
#include "admin/call.h"

#include "config/loader.h"

json_t *advice_progress_json(Advisor *advisor) {
    AdvisorProgress progress = advisor_progress(advisor);
    const char *state = progress.state == ADVISOR_WATCHING   ? "watching"
                        : progress.state == ADVISOR_THINKING ? "thinking"
                        : !progress.number                   ? "none"
                        : advisor_result(advisor)            ? "done"
                                                             : "out of memory";
    return json_pack("{s:s, s:I, s:o, s:o, s:I}", "state", state, "number",
                     (json_int_t)progress.number, "elapsed_seconds", seconds_json(progress.elapsed),
                     "duration_seconds", seconds_json(progress.duration), "requests",
                     (json_int_t)progress.requests);
}

static void send_progress(AdminCall *call, int status) {
    Advisor *advisor = call->admin->proxy->observatory->advisor;
    json_t *answer = advice_progress_json(advisor);
    json_object_set(answer, "result", advisor_result(advisor));
    call_send_json(call, status, answer);
}

static void start(AdminCall *call, Advisor *advisor) {
    Time duration = 0;
    AdvisorProgress progress = advisor_progress(advisor);
    if (!duration_parse(call_text(call, "for"), &duration) || duration < SECOND || duration > DAY)
        call_refuse(call, 400, "for must be a duration from 1s to 24h, such as 10m");
    else if (progress.state != ADVISOR_IDLE)
        call_refuse(call, 409,
                    "a watch is under way for %.0f s more; \"corral advise --last\" follows it",
                    time_in_seconds(progress.duration - progress.elapsed));
    else if (!advisor_start(advisor, call->admin->config->defaults->config, duration))
        call_refuse(call, 503, "out of memory");
    else
        send_progress(call, 202);
}

void answer_advice(AdminCall *call) {
    Advisor *advisor = call->admin->proxy->observatory->advisor;
    if (!call->json) {
        send_progress(call, 200);
    } else if (json_is_true(json_object_get(call->json, "stop"))) {
        advisor_finish(advisor, "it was stopped");
        send_progress(call, 202);
    } else if (call_has_only_strings(call, "for")) {
        start(call, advisor);
    }
}
