/* The Grafana dashboard, against a real Prometheus that scrapes a fleet of two. */
#include "test.h"

#include "harness/instance.h"

#include <jansson.h>

static int start_prometheus(Instance **fleet) {
    int port = reserve_port();
    write_file("prometheus.yml",
               format("scrape_configs: [{job_name: corral, scrape_interval: 1s, static_configs: "
                      "[{targets: ['127.0.0.1:%d', '127.0.0.1:%d']}]}]",
                      fleet[0]->admin, fleet[1]->admin));
    spawn("prometheus.log", format("exec prometheus --config.file=prometheus.yml "
                                   "--storage.tsdb.path=data --web.listen-address=127.0.0.1:%d",
                                   port));
    AWAIT(strstr(read_file("prometheus.log"), "Server is ready"));
    return port;
}

static void send_traffic(Instance **fleet) {
    static int round;
    for (; *fleet; fleet++) {
        get(*fleet, "/popular");
        get(*fleet, format("/rare/%d", round++));
        ask(*fleet, "POST /write", "", "data");
    }
}

/* Grafana fills in these two variables. */
static bool gives_numbers(int port, const char *query) {
    write_file("query", query);
    Run asked =
        run("sed 's/$instance/.*/g; s/$__rate_interval/1m/g' query | curl -sS --noproxy '*' "
            "--data-urlencode query@- http://127.0.0.1:%d/api/v1/query",
            port);
    REQUIRE(strstr(asked.output, "\"status\":\"success\""), "%s: %s", query, asked.output);
    return strstr(asked.output, "\"value\":") && !strstr(asked.output, "NaN");
}

TEST(every_query_of_the_dashboard_gives_numbers) {
    origin_answers(.headers = CACHEABLE);
    Instance **fleet = fleet_of(2, "");
    int port = start_prometheus(fleet);
    const char *text = read_file(format("%s/conf/grafana.json", project));
    json_t *dashboard = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_t *panels = json_object_get(dashboard, "panels");
    int count = 0;
    for (size_t i = 0; i < json_array_size(panels); i++) {
        json_t *targets = json_object_get(json_array_get(panels, i), "targets");
        for (size_t j = 0; j < json_array_size(targets); j++, count++) {
            const char *query =
                json_string_value(json_object_get(json_array_get(targets, j), "expr"));
            for (Time end = clock_now() + PATIENCE; !gives_numbers(port, query); usleep(200000)) {
                REQUIRE(clock_now() < end, "there are no numbers for %s", query);
                send_traffic(fleet);
            }
        }
    }
    ck_assert_int_gt(count, 0);
    ck_assert_int_eq(count, count_of(text, "\"expr\""));
    assert_has(text, "label_values(corral_build_info, instance)");
    ck_assert(gives_numbers(port, "corral_build_info{instance=~\".+\"}"));
    json_decref(dashboard);
}
