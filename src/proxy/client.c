#include "proxy/client.h"

#include "base/random.h"
#include "proxy/access_log.h"
#include "proxy/ranking.h"
#include "proxy/states.h"
#include "proxy/wait.h"

enum { ID_SIZE_MAX = 128 };

void client_add_id(Client *client, Buffer *out) {
    Text given = fields_get(&client->ask->request.fields, FIELD_X_REQUEST_ID);
    if (given.size <= ID_SIZE_MAX && text_is_token(given)) {
        buffer_add(out, given);
        return;
    }
    if (!client->id)
        client->id = random_number();
    for (int shift = 60; shift >= 0; shift -= 4)
        buffer_add_char(out, "0123456789abcdef"[(client->id >> shift) & 15]);
}

/* About one request a millisecond is drawn and weighed by its odds, so the cost does not grow with
 * load. Taking the first of each millisecond would favour whatever leads a burst. */
static void sample(Worker *worker, const Ask *ask, Time now) {
    Time since = now - worker->sampled_at;
    uint64_t odds = since > 10 * MILLISECOND ? 0 : worker->sample_odds;
    if ((random_number() & odds) || ask->request.fault)
        return;
    ranking_add(worker->proxy->hottest, ask, (double)odds + 1, now);
    worker->sampled_at = now;
    worker->sample_odds = since < MILLISECOND ? 2 * odds + 1 : odds / 2;
}

void client_finish(Client *client, Ender ender) {
    Worker *worker = client->worker;
    const Ask *ask = client->ask;
    const Report *report = &client->report;
    Time now = clock_now();
    counter_add(&ask->route->state->counters[worker->index].outcomes[report->outcome], 1);
    if (report->reason)
        counter_add(&worker->reasons[report->reason], 1);
    histogram_observe(HISTOGRAM_CLIENT_TIME, now - ask->request.began);
    sample(worker, ask, now);
    if (worker->config->server.access_log.size)
        access_log_add(client, ender, now);
    if (client->wait)
        wait_free(client->wait);
}
