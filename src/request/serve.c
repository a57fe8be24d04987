#include "request/serve.h"

#include "request/deliver.h"
#include "request/pass.h"
#include "request/purge_method.h"
#include "request/transaction.h"

/* RFC 9110 7.6.2. A TRACE is not echoed, since it may hold credentials. */
static void answer_as_last_hop(Client *client) {
    client->seen.report = (Report){OUTCOME_ERROR, REASON_MAX_FORWARDS, "method"};
    deliver_own(client, request_is(&client->request->http, "OPTIONS") ? 200 : 405,
                TEXT("Allow: GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS\r\n"), TEXT(""));
}

void serve_request(void *context, Stream *stream, Request *http) {
    Worker *worker = context;
    CacheRequest request;
    int64_t hops;
    BUFFER_ON_STACK(scratch, 1024);
    bool is_purge = request_is(http, "PURGE");
    Text authorization =
        is_purge ? fields_get_named(&http->fields, TEXT("authorization")) : TEXT("");
    cache_request_read(&request, worker->config, http, &scratch);
    Client client = {worker, stream, &request,
                     .seen.sample = observer_sample(worker->observer, &request)};
    if (request.http.fault)
        deliver_error(&client, request.http.fault,
                      request.http.fault == 503 ? REASON_NO_MEMORY : REASON_BAD_REQUEST, 0);
    else if (is_purge)
        purge_method_serve(&client, authorization);
    else if (request_hops_left(&request.http, &hops) && !hops)
        answer_as_last_hop(&client);
    else if (!request.route->upstream)
        deliver_error(&client, 404, REASON_NO_ROUTE, 0);

    else if (request.bypass)
        pass_start(&client, request.bypass, TEXT(""));
    else
        transaction_serve(&client, &request);
    buffer_free(&scratch);
}
