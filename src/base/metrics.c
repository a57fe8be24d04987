#include "base/metrics.h"

#include <stdalign.h>

#define INFO(constant, name, type, labels, help) {"corral_" name, type, labels, help},
const MetricInfo metric_info[METRIC_COUNT] = {METRICS(INFO)};
const MetricInfo histogram_info[HISTOGRAM_COUNT] = {HISTOGRAMS(INFO)};

const Time histogram_bounds[HISTOGRAM_BOUNDS] = {100,     1000,    5000,     10000,   25000,
                                                 50000,   100000,  250000,   500000,  1000000,
                                                 2500000, 5000000, 10000000, 30000000};

static struct {
    alignas(CACHE_LINE) Counter values[METRIC_COUNT];
    struct {
        Counter sum;
        Counter buckets[HISTOGRAM_BOUNDS + 1];
    } histograms[HISTOGRAM_COUNT];
} shards[THREADS_MAX];

void metric_add(Metric metric, int64_t amount) {
    counter_add(&shards[thread_index].values[metric], amount);
}

void metric_set(Metric metric, int64_t value) {
    shards[thread_index].values[metric] = value;
}

int64_t metric_read(Metric metric) {
    int64_t total = 0;
    for (size_t i = 0; i < thread_count(); i++)
        total += shards[i].values[metric];
    return total;
}

void histogram_observe(Histogram histogram, Time duration) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && duration > histogram_bounds[bucket])
        bucket++;
    counter_add(&shards[thread_index].histograms[histogram].buckets[bucket], 1);
    counter_add(&shards[thread_index].histograms[histogram].sum, duration);
}

HistogramTotals histogram_read(Histogram histogram) {
    HistogramTotals totals = {0};
    for (size_t i = 0; i < thread_count(); i++) {
        totals.sum += shards[i].histograms[histogram].sum;
        for (size_t bucket = 0; bucket <= HISTOGRAM_BOUNDS; bucket++)
            totals.buckets[bucket] += shards[i].histograms[histogram].buckets[bucket];
    }
    return totals;
}
