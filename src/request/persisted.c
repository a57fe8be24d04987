#include "request/persisted.h"

#include "graphql/operation.h"
#include "request/deliver.h"

void persisted_share(const Client *client, Time now) {
    Fleet *fleet = client->worker->fleet;
    Key name;
    if (fleet_is_sharing(fleet) && graphql_persisted_name(&client->request->http, &name) &&
        graphql_is_due_for_sharing(name, now))
        fleet_call_about_query(fleet, name, NULL);
}

bool persisted_await_fleet(const Client *client, QueryCall **call, Task *done) {
    Fleet *fleet = client->worker->fleet;
    Key name;
    if (*call)
        return !query_call_is_answered(*call);
    if (fleet_is_sharing(fleet) && graphql_persisted_name(&client->request->http, &name))
        *call = fleet_call_about_query(fleet, name, done);
    return *call != NULL;
}

/* A browser must be able to read the answer, which holds nothing that any site should not see. */
static void allow_origin(Buffer *block, const CacheRequest *request) {
    const Words *set = &request->route->set_response_header;
    Text origin = fields_get(&request->http.fields, FIELD_ORIGIN);
    if (!origin.size || words_match_header(set, TEXT("access-control-allow-origin")))
        return;
    block_add(block, TEXT("Access-Control-Allow-Origin"), origin);
    if (!words_match_header(set, TEXT("access-control-allow-credentials")))
        block_add(block, TEXT("Access-Control-Allow-Credentials"), TEXT("true"));
}

/* Where writes are refused, only the text can get the request through. */
bool persisted_ask_for_text(Client *client, bool is_write) {
    const Route *route = client->request->route;
    if (route->graphql_unknown_hash != UNKNOWN_HASH_ASK && !(is_write && route->refuse_writes))
        return false;
    BUFFER_ON_STACK(block, 512);
    block_add(&block, TEXT("Content-Type"), TEXT("application/json"));
    allow_origin(&block, client->request);
    client->seen.report = (Report){OUTCOME_ERROR, REASON_UNKNOWN_HASH, "bypass"};
    if (block.failed)
        deliver_error(client, 503, REASON_NO_MEMORY, 0);
    else
        deliver_own(client, 200, buffer_text(&block),
                    TEXT("{\"errors\":[{\"message\":\"PersistedQueryNotFound\","
                         "\"extensions\":{\"code\":\"PERSISTED_QUERY_NOT_FOUND\"}}]}"));
    buffer_free(&block);
    return true;
}
