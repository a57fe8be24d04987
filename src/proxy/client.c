#include "proxy/client.h"

#include "proxy/wait.h"

void client_add_id(Client *client, Buffer *out) {
    request_id_add(out, client->request, &client->id);
}

void client_finish(Client *client, Ender ender) {
    Observation observation = {client->request, client->report,       ender,
                               client->status,  client->bytes,        client->id,
                               client->waited,  client->upstream_time};
    observer_record(client->worker->observer, &observation, clock_now());
    if (client->wait)
        wait_free(client->wait);
}
