/* /status: what the status page shows. Counts are totals, from which the page works out rates. */
#include "admin/call.h"

#include "base/version.h"
#include "observe/counters.h"
#include "observe/ranking.h"
#include "proxy/states.h"

enum { RANKED_SHOWN = 8 };

static json_t *outcomes_json(const Admin *admin) {
    json_t *outcomes = json_object();
    for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        int64_t total = 0;
        for (size_t i = 0; i < admin->config->route_count; i++)
            total += counters_outcome(admin->proxy->observatory->counters, admin->config->routes[i],
                                      outcome);
        json_object_set_new(outcomes, outcome_names[outcome], json_integer(total));
    }
    return outcomes;
}

static json_t *upstream_json(const Admin *admin, const UpstreamConfig *config) {
    Upstream *upstream = states_upstream(admin->proxy, config);
    LimitState limit = limit_read(&upstream->limit);
    UpstreamHealth health = upstream_health(upstream, config);
    json_int_t requests = 0;
    for (size_t i = 0; i < RESULT_CLASSES; i++)
        requests += upstream->results[i];
    return json_pack("{s:s, s:I, s:I, s:I, s:I, s:i, s:i, s:b}", "name", config->section.name.at,
                     "requests", requests, "active", (json_int_t)limit.active, "queued",
                     (json_int_t)limit.queued, "slots", (json_int_t)limit_slots(&limit), "healthy",
                     (int)health.healthy, "addresses", (int)config->url.count, "breaker_open",
                     health.is_breaker_open);
}

static json_t *upstreams_json(const Admin *admin) {
    json_t *upstreams = json_array();
    for (size_t i = 0; i < admin->config->upstream_count; i++)
        json_array_append_new(upstreams, upstream_json(admin, admin->config->upstreams[i]));
    return upstreams;
}

static json_t *reasons_json(const Proxy *proxy) {
    json_t *reasons = json_array();
    for (Reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        json_int_t count = counters_reason(proxy->observatory->counters, reason);
        if (count)
            json_array_append_new(reasons, json_pack("{s:s, s:I, s:s}", "name",
                                                     reason_info[reason].name, "count", count,
                                                     "meaning", reason_info[reason].meaning));
    }
    return reasons;
}

static json_t *ranking_json(Ranking *ranking, const char *unit, double scale) {
    Ranked ranked[RANKING_SIZE];
    size_t count = ranking_read(ranking, ranked, clock_now());
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(count, RANKED_SHOWN); i++)
        json_array_append_new(list,
                              json_pack("{s:o, s:f}", "url", json_of_text(text_of(ranked[i].url)),
                                        unit, ranked[i].score * scale));
    return list;
}

static json_t *fleet_json(Fleet *fleet) {
    if (!fleet)
        return json_null();
    Buffer names = {0};
    json_t *instances = json_array();
    fleet_list_instances(fleet, &names);
    for (Text rest = buffer_text(&names); rest.size;)
        json_array_append_new(instances, json_of_text(text_cut(&rest, '\n')));
    buffer_free(&names);
    return json_pack("{s:b, s:I, s:I, s:o}", "sharing", fleet_is_sharing(fleet), "size",
                     (json_int_t)metric_read(METRIC_INSTANCES), "purges_pending",
                     (json_int_t)metric_read(METRIC_PURGES_PENDING), "instances", instances);
}

void answer_status(AdminCall *call) {
    const Admin *admin = call->admin;
    Proxy *proxy = admin->proxy;
    json_t *status = json_pack(
        "{s:s, s:o, s:f, s:I, s:I, s:I, s:I, s:I}", "version", CORRAL_VERSION, "instance",
        json_of_text(admin->name), "uptime", time_in_seconds(clock_now() - admin->started_at),
        "waiting", (json_int_t)metric_read(METRIC_WAITING), "connections",
        (json_int_t)metric_read(METRIC_CONNECTIONS), "entries",
        (json_int_t)metric_read(METRIC_STORE_ENTRIES), "memory_used", (json_int_t)counted_total(),
        "memory", (json_int_t)admin->config->cache.memory);
    json_object_set_new(status, "outcomes", outcomes_json(admin));
    json_object_set_new(status, "upstreams", upstreams_json(admin));
    json_object_set_new(status, "fleet", fleet_json(proxy->fleet));
    json_object_set_new(
        status, "hottest",
        ranking_json(proxy->observatory->hottest, "per_second", 1 / RANKING_SECONDS));
    json_object_set_new(status, "slowest", ranking_json(proxy->observatory->slowest, "seconds", 1));
    json_object_set_new(status, "reasons", reasons_json(proxy));
    json_object_set_new(status, "warm", warm_progress_json(proxy));
    call_send_json(call, 200, status);
}
