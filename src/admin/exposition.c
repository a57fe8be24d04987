/* /metrics, in Prometheus's text format. */
#include "admin/call.h"

#include "base/version.h"
#include "observe/counters.h"
#include "proxy/states.h"

typedef struct {
    const Proxy *proxy;
    const Config *config;
    Buffer out;
} Page;

static void add_heading(Page *page, const MetricInfo *info) {
    buffer_format(&page->out, "# HELP %s %s\n# TYPE %s %s\n", info->name, info->help, info->name,
                  info->type);
}

/* `values` has one for each of the metric's labels. */
static void add_sample(Page *page, Metric metric, const char *const *values, int64_t number) {
    Buffer *out = &page->out;
    Text labels = text_of(metric_info[metric].labels);
    buffer_add(out, text_of(metric_info[metric].name));
    for (size_t i = 0; labels.size; i++) {
        Text label = text_trim(text_cut(&labels, ','));
        buffer_format(out, "%c%.*s=\"", i ? ',' : '{', TEXT_ARGS(label));
        for (const char *c = values[i]; *c; c++) {
            if (char_is_one_of(*c, "\\\""))
                buffer_add_char(out, '\\');
            buffer_add_char(out, *c);
        }
        buffer_add(out, labels.size ? TEXT("\"") : TEXT("\"}"));
    }
    buffer_format(out, " %lld\n", (long long)number);
}

/* Each route's hits are there from the start, and its other outcomes once they have happened. */
static void add_requests(Page *page) {
    for (size_t i = 0; i < page->config->route_count; i++) {
        const Route *route = page->config->routes[i];
        for (Outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
            int64_t count = counters_outcome(page->proxy->observatory->counters, route, outcome);
            if (count || outcome == OUTCOME_HIT || page->config->route_count <= 100)
                add_sample(page, METRIC_REQUESTS,
                           (const char *[]){route->section.name.at, outcome_names[outcome]}, count);
        }
    }
}

static void add_upstream(Page *page, Metric metric, const UpstreamConfig *config) {
    static const char *const results[RESULT_CLASSES] = {"error", "1xx", "2xx", "3xx", "4xx", "5xx"};
    Upstream *upstream = states_upstream(page->proxy, config);
    const char *values[] = {config->section.name.at, ""};
    if (metric == METRIC_UPSTREAM_REQUESTS) {
        for (size_t i = 0; i < RESULT_CLASSES; i++) {
            values[1] = results[i];
            add_sample(page, metric, values, upstream->results[i]);
        }
        return;
    }
    LimitState limit = limit_read(&upstream->limit);
    UpstreamHealth health = upstream_health(upstream, config);
    add_sample(page, metric, values,
               metric == METRIC_UPSTREAM_ACTIVE    ? limit.active
               : metric == METRIC_UPSTREAM_QUEUED  ? limit.queued
               : metric == METRIC_UPSTREAM_SHARE   ? limit_slots(&limit)
               : metric == METRIC_UPSTREAM_HEALTHY ? (int64_t)health.healthy
                                                   : health.is_breaker_open);
}

static void add_metric(Page *page, Metric metric) {
    const char *values[] = {"", ""};
    add_heading(page, &metric_info[metric]);
    if (metric == METRIC_REQUESTS) {
        add_requests(page);
    } else if (metric == METRIC_NOT_STORED) {
        for (Reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
            values[0] = reason_info[reason].name;
            add_sample(page, metric, values,
                       counters_reason(page->proxy->observatory->counters, reason));
        }
    } else if (metric == METRIC_BUILD) {
        values[0] = CORRAL_VERSION;
        add_sample(page, metric, values, 1);
    } else if (*metric_info[metric].labels) {
        for (size_t i = 0; i < page->config->upstream_count; i++)
            add_upstream(page, metric, page->config->upstreams[i]);
    } else {
        add_sample(page, metric, values,
                   metric == METRIC_MEMORY_BYTES ? (int64_t)counted_total() : metric_read(metric));
    }
}

static void add_histogram(Page *page, Histogram histogram) {
    const char *name = histogram_info[histogram].name;
    HistogramTotals totals = histogram_read(histogram);
    long long count = 0;
    add_heading(page, &histogram_info[histogram]);
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++) {
        count += totals.buckets[i];
        buffer_format(&page->out, "%s_bucket{le=\"%g\"} %lld\n", name,
                      time_in_seconds(histogram_bounds[i]), count);
    }
    count += totals.buckets[HISTOGRAM_BOUNDS];
    buffer_format(&page->out, "%s_bucket{le=\"+Inf\"} %lld\n%s_sum %.6f\n%s_count %lld\n", name,
                  count, name, time_in_seconds(totals.sum), name, count);
}

void answer_metrics(AdminCall *call) {
    Page page = {call->admin->proxy, call->admin->config};
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metric != METRIC_REDIS_UP || page.proxy->fleet)
            add_metric(&page, metric);
    for (Histogram histogram = 0; histogram < HISTOGRAM_COUNT; histogram++)
        add_histogram(&page, histogram);
    call_send(call, 200, "text/plain; version=0.0.4; charset=utf-8", &page.out);
    buffer_free(&page.out);
}
