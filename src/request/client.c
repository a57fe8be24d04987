#include "request/client.h"

#include "base/metrics.h"
#include "base/random.h"

bool client_move(Client *to, const Client *from) {
    *to = *from;
    to->request = cache_request_copy(from->request);
    return to->request != NULL;
}

void client_release(Client *client) {
    cache_request_release((CacheRequest *)client->request);
}

bool client_begin_wait(Client *client) {
    if (client->is_waiting)
        return true;
    client->is_waiting = true;
    metric_add(METRIC_WAITING, 1);
    return ++client->worker->load->waiters <= client->request->route->config->server.max_waiters;
}

void client_end_wait(Client *client) {
    if (!client->is_waiting)
        return;
    client->is_waiting = false;
    client->worker->load->waiters--;
    client->seen.waited = clock_now() - client->request->http.began;
    metric_add(METRIC_WAITING, -1);
}

uint64_t client_request_id(Client *client) {
    if (client->stream && !client->seen.id &&
        client->request->route->config->server.access_log.size)
        client->seen.id = random_number();
    return client->seen.id;
}

void client_finish(Client *client, Ender ender) {
    client_end_wait(client);
    client->stream = NULL;
    client->seen.request = client->request;
    client->seen.ender = ender;
    observer_record(client->worker->observer, &client->seen, clock_now());
}

void client_abandon(Client *client) {
    if (!client->seen.status)
        client->seen.report = (Report){.outcome = OUTCOME_ABANDONED};
    client_finish(client, ENDED_BY_CLIENT);
}
