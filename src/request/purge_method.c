#include "request/purge_method.h"

#include "cache/invalidation.h"
#include "fleet/submit.h"
#include "request/deliver.h"

#include <stdlib.h>

#define JSON_TYPE "Content-Type: application/json\r\n"

typedef struct {
    Client client;
    Buffer list;
    PurgeOrder order;
} MethodPurge;

bool admin_token_matches(const Config *config, Text authorization) {
    return config->admin.token.size && text_like(text_cut(&authorization, ' '), TEXT("bearer")) &&
           text_equal_secret(text_trim(authorization), config->admin.token);
}

static void on_purged(void *owner) {
    MethodPurge *purge = owner;
    bool is_logged = purge->order.is_logged;
    if (purge->client.stream)
        deliver_own(&purge->client, is_logged ? 200 : 202, TEXT(JSON_TYPE),
                    is_logged ? TEXT("{\"purged\":1,\"pending\":false}\n")
                              : TEXT("{\"purged\":1,\"pending\":true}\n"));
    client_release(&purge->client);
    buffer_free(&purge->list);
    free(purge);
}

static void ignore(void *owner, Text text) {
}

static void on_closed(void *owner) {
    client_abandon(&((MethodPurge *)owner)->client);
}

/* It never goes to the origin, whose 200 would count as a write and purge the URL for anyone. */
void purge_method_serve(Client *client, Text authorization) {
    static const StreamEvents events = {ignore, ignore, NULL, on_closed};
    const Config *config = client->request->route->config;
    Worker *worker = client->worker;
    client->seen.report = (Report){.outcome = OUTCOME_ERROR, .forward = "method"};
    if (!admin_token_matches(config, authorization)) {
        deliver_own(client, config->admin.token.size ? 401 : 403,
                    TEXT(JSON_TYPE "WWW-Authenticate: Bearer\r\n"),
                    TEXT("{\"error\":\"PURGE needs the admin token\"}\n"));
        return;
    }
    MethodPurge *purge = calloc(1, sizeof *purge);
    if (!purge || !client_move(&purge->client, client)) {
        free(purge);
        deliver_error(client, 503, REASON_NO_MEMORY, 0);
        return;
    }
    purge->client.seen.report.outcome = OUTCOME_PASS;
    stream_attach(client->stream, &events, purge);
    invalidation_add_request(&purge->list, client->request);
    task_init(&purge->order.done, worker->loop, on_purged, purge);
    purge_submit(worker->cache, worker->fleet, &purge->order, &purge->list);
}
