/* /metrics, in Prometheus's text format. */
#include "admin/call.h"

#include "admin/rates.h"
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

/* A metric has at most two labels, and `values` has two. */
static void add_name(Page *page, Metric metric, const char *const *values) {
    Buffer *out = &page->out;
    Text labels = text_of(metric_info[metric].labels);
    buffer_add(out, text_of(metric_info[metric].name));
    for (size_t i = 0; labels.size && i < 2; i++) {
        Text label = text_trim(text_cut(&labels, ','));
        buffer_format(out, "%c%.*s=\"", i ? ',' : '{', TEXT_ARGS(label));
        for (const char *c = values[i]; *c; c++) {
            if (char_is_one_of(*c, "\\\""))
                buffer_add_char(out, '\\');
            buffer_add_char(out, *c);
        }
        buffer_add(out, labels.size ? TEXT("\"") : TEXT("\"}"));
    }
}

static void add_sample(Page *page, Metric metric, const char *const *values, int64_t number) {
    add_name(page, metric, values);
    buffer_format(&page->out, " %lld\n", (long long)number);
}

/* Zeroes are printed where that keeps the page small: every outcome of a few routes, each route's
 * hits, and every reason of one route. */
static void add_route(Page *page, Metric metric, const Route *route) {
    const char *name = route->section.name.at;
    Totals totals = {0};
    counters_sum(page->proxy->observatory->counters, route, &totals);
    for (Outcome outcome = 0; metric == METRIC_REQUESTS && outcome < OUTCOME_COUNT; outcome++)
        if (totals.outcomes[outcome] || outcome == OUTCOME_HIT || page->config->route_count <= 100)
            add_sample(page, metric, (const char *[]){name, outcome_names[outcome]},
                       totals.outcomes[outcome]);
    for (Reason reason = 1; metric == METRIC_NOT_STORED && reason < REASON_COUNT; reason++)
        if (totals.reasons[reason] || route == page->config->defaults)
            add_sample(page, metric, (const char *[]){reason_info[reason].name, name},
                       totals.reasons[reason]);
    if (metric == METRIC_SAVED) {
        add_name(page, metric, (const char *[]){name, ""});
        buffer_format(&page->out, " %.6f\n", time_in_seconds(totals.saved));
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

static void add_rate_limit(const RateFigures *rate, void *page) {
    add_sample(page, METRIC_RATE_LIMIT, (const char *[]){rate->limit, rate->window}, rate->count);
}

static void add_rate_remaining(const RateFigures *rate, void *page) {
    add_sample(page, METRIC_RATE_REMAINING, (const char *[]){rate->limit, rate->window},
               rate->remaining);
}

static void add_metric(Page *page, Metric metric) {
    const char *values[] = {"", ""};
    add_heading(page, &metric_info[metric]);
    if (strstr(metric_info[metric].labels, "route")) {
        for (size_t i = 0; i < page->config->route_count; i++)
            add_route(page, metric, page->config->routes[i]);
    } else if (metric == METRIC_RATE_LIMIT || metric == METRIC_RATE_REMAINING) {
        rates_visit(page->config, metric == METRIC_RATE_LIMIT ? add_rate_limit : add_rate_remaining,
                    page);
    } else if (metric == METRIC_BUILD) {
        values[0] = CORRAL_VERSION;
        add_sample(page, metric, values, 1);
    } else if (strstr(metric_info[metric].labels, "upstream")) {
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
