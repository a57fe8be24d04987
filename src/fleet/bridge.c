/* The calls of parts.h, in terms of leases.h and quotas.h. */
#include "fleet/leases.h"
#include "fleet/parts.h"
#include "fleet/quotas.h"

#include <assert.h>

static Leases *leases_of(Fleet *fleet) {
    static Leases *leases;
    if (!leases)
        leases = leases_new(&fleet->redis, fleet->cache->store, &fleet->follower.position);
    assert(leases);
    return leases;
}

static Quotas *quotas_of(Fleet *fleet) {
    static Quotas *quotas;
    if (!quotas)
        quotas = quotas_new(&fleet->redis, buffer_text(&fleet->log_key), fleet->id);
    assert(quotas);
    return quotas;
}

Lease *lease_start(Fleet *fleet, const LeaseOrder *order, Task *wake) {
    return leases_start(leases_of(fleet), order, wake);
}

bool fleet_divide_limit(Fleet *fleet, Key name, Limit *limit) {
    return quotas_add(quotas_of(fleet), name, limit);
}

void leases_on_message(Fleet *fleet, Text key, bool has_ended) {
    leases_hear(leases_of(fleet), key, has_ended);
}

void leases_on_change(Fleet *fleet) {
    leases_resubscribe(leases_of(fleet));
}

void command_add_generation_key(Command *command, const Fleet *fleet, uint64_t url, unsigned host) {
    command_add_generation(command, &fleet->redis, url, host);
}

void quotas_on_nudge(Fleet *fleet) {
    quotas_report(quotas_of(fleet));
}

void quotas_on_sharing(Fleet *fleet, bool is_sharing) {
    quotas_set_sharing(quotas_of(fleet), is_sharing);
}

void quotas_leave(Fleet *fleet) {
    quotas_give_back(quotas_of(fleet));
}
