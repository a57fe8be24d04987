/* Two instances on one Redis, for the tests of its forms and failures. */
#pragma once

#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

/* Two instances share entries, leases and purges. */
static inline void assert_sharing(Instance **fleet) {
    static int round;
    const char *url = format("/shared-%d", ++round);
    AWAIT(fleet_metric(fleet, "redis_up") == 2);
    int64_t awaited = fleet_metric(fleet, "leases_awaited_total");
    Herd herd = herd_gather(fleet, 10, url, "");
    AWAIT(fleet_metric(fleet, "leases_awaited_total") > awaited);
    Message *answers = herd_finish(herd);
    assert_body(answers[1], answers[0].body);
    purge_everywhere(fleet[0], fleet, format("{\"urls\": [\"%s\"]}", url));
    ck_assert_str_ne(get(fleet[1], url).body, answers[0].body);
}

static inline Instance **pair_on(const char *url, const char *conf) {
    shared_redis_url = url;
    origin_answers(.headers = CACHEABLE);
    return fleet_of(2, conf);
}

#define ACL "user corral on >p@ss ~corral:* &corral:* +@all -@dangerous\n"
