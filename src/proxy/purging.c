#include "proxy/purging.h"

#include "http/tags.h"
#include "http/target.h"
#include "proxy/deliver.h"
#include "proxy/wait.h"
#include "route/mapping.h"

#include <stdlib.h>

void purging_submit(Proxy *proxy, PurgeOrder *order, const Buffer *list) {
    /* A record of no known kind is read as everything. */
    static const char everything[PURGE_SIZE];
    order->list = list->failed ? (Text){everything, PURGE_SIZE} : buffer_text(list);
    if (proxy->fleet) {
        fleet_purge(proxy->fleet, order);
        return;
    }
    cache_purge(proxy->cache, order->list, 0);
    order->is_logged = true;
    task_post(&order->done);
}

bool purging_is_authorized(const Config *config, Text authorization) {
    return config->admin.token.size && text_like(text_cut(&authorization, ' '), TEXT("bearer")) &&
           text_equal_secret(text_trim(authorization), config->admin.token);
}

typedef struct {
    Client *client;
    Buffer list;
    PurgeOrder order;
} MethodPurge;

static void on_method_purged(void *owner) {
    MethodPurge *purge = owner;
    bool is_logged = purge->order.is_logged;
    if (purge->client->stream)
        deliver_own(purge->client, is_logged ? 200 : 202,
                    TEXT("Content-Type: application/json\r\n"),
                    is_logged ? TEXT("{\"purged\":1,\"pending\":false}\n")
                              : TEXT("{\"purged\":1,\"pending\":true}\n"));
    else
        client_finish(purge->client, ENDED_BY_CLIENT);
    buffer_free(&purge->list);
    free(purge);
}

/* It never goes to the origin, whose 200 would count as a write and purge the URL for anyone. */
void purging_serve_method(Client *client, Text authorization) {
    const Config *config = client->request->route->config;
    client->report = (Report){.outcome = OUTCOME_ERROR, .forward = "method"};
    if (!purging_is_authorized(config, authorization)) {
        deliver_own(client, config->admin.token.size ? 401 : 403,
                    TEXT("Content-Type: application/json\r\nWWW-Authenticate: Bearer\r\n"),
                    TEXT("{\"error\":\"PURGE needs the admin token\"}\n"));
        return;
    }
    client->report.outcome = OUTCOME_PASS;
    MethodPurge *purge = calloc(1, sizeof *purge);
    if (!purge) {
        deliver_error(client, 503, REASON_NO_MEMORY, 0);
        return;
    }
    if (!(purge->client = wait_for_caller(client))) {
        free(purge);
        return;
    }
    invalidation_add_request(&purge->list, purge->client->request);
    task_init(&purge->order.done, purge->client->worker->loop, on_method_purged, purge);
    purging_submit(purge->client->worker->proxy, &purge->order, &purge->list);
}
