#include "request/pass.h"

#include "base/machine.h"
#include "graphql/operation.h"
#include "policy/head.h"
#include "policy/storing.h"
#include "request/deliver.h"
#include "request/persisted.h"
#include "request/write.h"
#include "worker/forward.h"

#include <stdlib.h>

enum { UPLOAD_WINDOW = 256 * 1024, RESPONSE_WINDOW = 64 * 1024 };

typedef enum {
    PASS_AWAITING_UPLOAD, /* the origin hears nothing until the body has made a valid start */
    PASS_AWAITING_HEAD,
    PASS_RECEIVING,
    PASS_RECEIVED, /* the fetch is over, well or badly */
    PASS_STATE_COUNT
} PassState;

typedef struct {
    Client client;
    PassState state;
    List link;
    Task task;
    Forward forward;
    Write write;
    Reason bypass, failure;
    Entry *head; /* until the client has been sent it */
    int64_t length, received;
    Buffer unsent, trailers;
} Pass;

static void move(Pass *pass, PassState next) {
    static const unsigned legal[PASS_STATE_COUNT] = {
        [PASS_AWAITING_UPLOAD] = STATE(PASS_AWAITING_HEAD) | STATE(PASS_RECEIVED),
        [PASS_AWAITING_HEAD] = STATE(PASS_RECEIVING) | STATE(PASS_RECEIVED),
        [PASS_RECEIVING] = STATE(PASS_RECEIVED),
    };
    MACHINE_MOVE(pass->state, next, legal);
    if (next == PASS_AWAITING_HEAD)
        fetch_start(&pass->forward.fetch);
}

static void end_fetch(Pass *pass, Reason failure) {
    Fetch *fetch = &pass->forward.fetch;
    fetch_stop(fetch);
    move(pass, PASS_RECEIVED);
    pass->failure = pass->failure ? pass->failure : failure;
    write_take_end(&pass->write, fetch_was_sent(fetch), !pass->failure);
}

/* To the client */

/* By its last byte a client knows that the response is whole, so that waits for a write's purge. */
static bool is_held(const Pass *pass) {
    return write_holds_response(&pass->write) ||
           (pass->write.state == WRITE_RELAYING && pass->received == pass->length);
}

static void send_head(Pass *pass) {
    Client *client = &pass->client;
    bool is_whole = pass->state == PASS_RECEIVED && !pass->trailers.size;
    bool has_body = !request_is(&client->request->http, "HEAD");
    client->seen.report =
        (Report){OUTCOME_PASS, pass->bypass, client->seen.report.forward, pass->head->status};
    deliver_head(client,
                 &(Delivery){.entry = pass->head,
                             .length = is_whole && has_body ? pass->received : pass->length,
                             .start.text = buffer_text(&pass->unsent),
                             .is_complete = is_whole,
                             .is_as_sent = true},
                 clock_now());
    buffer_clear(&pass->unsent);
    entry_release(pass->head);
    pass->head = NULL;
}

static void send_rest(Pass *pass) {
    Client *client = &pass->client;
    if (pass->unsent.size && !stream_is_busy(client->stream)) {
        deliver_bytes(client, (Slice){.text = buffer_text(&pass->unsent)});
        buffer_clear(&pass->unsent);
    }
    if (pass->unsent.size)
        return;
    if (pass->state != PASS_RECEIVED)
        fetch_pause(&pass->forward.fetch, false);
    else if (!pass->failure)
        deliver_end(client, pass->trailers.failed ? TEXT("") : buffer_text(&pass->trailers));
    else if (!stream_is_busy(client->stream))
        deliver_cut(client);
}

static void send_what_has_come(Pass *pass) {
    Client *client = &pass->client;
    if (pass->failure && !client->seen.status)
        deliver_error(client, failure_status(pass->failure), pass->failure,
                      pass->forward.fetch.retry_after);
    else if (pass->head)
        send_head(pass);
    if (client->stream && client->seen.status)
        send_rest(pass);
}

static void pass_free(Pass *pass) {
    forward_free(&pass->forward);
    task_cancel(&pass->task);
    list_remove(&pass->link);
    entry_release(pass->head);
    buffer_free(&pass->unsent);
    buffer_free(&pass->trailers);
    client_release(&pass->client);
    free(pass);
}

/* A write that is wholly at the origin is seen through to its answer, even without its client. */
static bool is_wanted(const Pass *pass) {
    return pass->client.stream ||
           (write_holds_response(&pass->write) && pass->forward.upload.has_ended &&
            fetch_has_begun(&pass->forward.fetch));
}

static void proceed(void *owner) {
    Pass *pass = owner;
    if (pass->failure && pass->state != PASS_RECEIVED)
        end_fetch(pass, pass->failure);
    if (pass->client.stream && !is_held(pass))
        send_what_has_come(pass);
    if (pass->state != PASS_RECEIVED && !is_wanted(pass))
        end_fetch(pass, REASON_BAD_RESPONSE);
    if (!pass->client.stream && pass->state == PASS_RECEIVED && pass->write.state == WRITE_SETTLED)
        pass_free(pass);
}

/* A fetch cannot be stopped from within its events. */
static void run_out_of_memory(Pass *pass) {
    pass->failure = REASON_NO_MEMORY;
    buffer_clear(&pass->unsent);
    task_post(&pass->task);
}

/* The fetch's events */

static void on_start(void *owner) {
}

static void on_interim(void *owner, int status, Fields *fields) {
    Pass *pass = owner;
    if (pass->client.stream)
        deliver_interim(&pass->client, status, fields);
}

static void on_head(void *owner, int status, Fields *fields, int64_t length) {
    Pass *pass = owner;
    const Fetch *fetch = &pass->forward.fetch;
    Time now = clock_now();
    BUFFER_ON_STACK(storage, 512);
    Buffer withheld = {0};
    move(pass, PASS_RECEIVING);
    /* A DELETE that worked at the first try gets a 404 at the second. */
    write_take_head(&pass->write, fetch->was_repeated ? 0 : status, fields);
    forward_take_head(&pass->forward, status, fields, &storage);
    pass->client.seen.upstream_time = now - fetch->started_at;
    pass->length = length;
    pass->head = intake_judge(&(Intake){pass->client.request, pass->bypass, status, fields, length,
                                        now, clock_wall()},
                              &withheld)
                     .entry;
    buffer_free(&withheld);
    buffer_free(&storage);
    if (pass->head)
        task_post(&pass->task);
    else
        run_out_of_memory(pass);
}

static void on_response_body(void *owner, Text data) {
    Pass *pass = owner;
    Stream *stream = pass->client.stream;
    pass->received += (int64_t)data.size;
    write_take_body(&pass->write, data);
    if (!stream || pass->failure)
        return;
    if (!pass->head && !pass->unsent.size && !stream_is_busy(stream) && !is_held(pass)) {
        deliver_bytes(&pass->client, (Slice){.text = data});
        return;
    }
    buffer_add(&pass->unsent, data);
    if (pass->unsent.failed)
        run_out_of_memory(pass);
    else if (pass->unsent.size >= RESPONSE_WINDOW && pass->received != pass->length)
        fetch_pause(&pass->forward.fetch, true);
}

static void on_upload_taken(void *owner) {
    Pass *pass = owner;
    if (pass->client.stream)
        stream_pause(pass->client.stream, false);
}

static void on_end(void *owner, const Ending *ending) {
    Pass *pass = owner;
    const Fetch *fetch = &pass->forward.fetch;
    const CacheRequest *request = pass->client.request;
    if (fetch_has_begun(fetch) && request_is(&request->http, "GET") &&
        !request->http.wants_websocket) {
        Time now = clock_now();
        observer_record_fetch(pass->client.worker->observer, request, now - fetch->started_at, now);
    }
    buffer_add(&pass->trailers, ending->trailers);
    end_fetch(pass, ending->failure);
    proceed(pass);
}

/* The client's events */

static void push_upload(Pass *pass) {
    const Upload *upload = &pass->forward.upload;
    if (upload->bytes.failed || upload->trailers.failed)
        run_out_of_memory(pass);
    else if (pass->state == PASS_AWAITING_UPLOAD)
        move(pass, PASS_AWAITING_HEAD);
    else
        fetch_push(&pass->forward.fetch);
}

static void on_request_body(void *owner, Text data) {
    Pass *pass = owner;
    Buffer *bytes = &pass->forward.upload.bytes;
    if (pass->state == PASS_RECEIVED || pass->failure)
        return;
    /* A mutation that is too long to read shows itself only now. */
    const CacheRequest *request = pass->client.request;
    if (pass->state == PASS_AWAITING_UPLOAD && graphql_note_start(&request->http, data) &&
        pass->write.state == WRITE_SETTLED && cache_request_is_write(request, pass->bypass))
        write_open(&pass->write, pass->client.worker, request, &pass->task);
    buffer_add(bytes, data);
    push_upload(pass);
    stream_pause(pass->client.stream, bytes->size >= UPLOAD_WINDOW);
}

static void on_request_end(void *owner, Text trailers) {
    Pass *pass = owner;
    if (pass->state == PASS_RECEIVED || pass->failure)
        return;
    pass->forward.upload.has_ended = true;
    buffer_add(&pass->forward.upload.trailers, trailers);
    push_upload(pass);
}

static void on_sent(void *owner) {
    task_post(&((Pass *)owner)->task);
}

static void on_closed(void *owner) {
    Pass *pass = owner;
    client_abandon(&pass->client);
    task_post(&pass->task);
}

static Pass *pass_new(const Client *client, Reason bypass) {
    static const FetchEvents events = {
        on_start, {on_interim, on_head, on_response_body, on_upload_taken, on_end}};
    Pass *pass = calloc(1, sizeof *pass);
    if (!pass)
        return NULL;
    pass->bypass = bypass;
    task_init(&pass->task, client->worker->loop, proceed, pass);
    if (client_move(&pass->client, client) &&
        forward_prepare(&pass->forward, client->worker,
                        &(ForwardOrder){.request = pass->client.request,
                                        .manner = FORWARD_PAST_CACHE,
                                        .request_id = client_request_id(&pass->client),
                                        .events = &events,
                                        .owner = pass,
                                        .is_urgent = true}))
        return pass;
    pass_free(pass);
    return NULL;
}

void pass_start(Client *client, Reason bypass, Text start) {
    static const StreamEvents events = {on_request_body, on_request_end, on_sent, on_closed};
    client->seen.report.forward = bypass == REASON_METHOD ? "method" : "bypass";
    bool is_write = cache_request_is_write(client->request, bypass);
    if (bypass == REASON_UNKNOWN_HASH && persisted_ask_for_text(client, is_write))
        return;
    if (bypass == REASON_WRITE_REFUSED || (is_write && client->request->route->refuse_writes)) {
        deliver_error(client, 405, REASON_WRITE_REFUSED, 0);
        return;
    }
    bool may_wait = client_begin_wait(client);
    Pass *pass = may_wait ? pass_new(client, bypass) : NULL;
    if (!pass) {
        deliver_error(client, 503, may_wait ? REASON_NO_MEMORY : REASON_OVERLOADED, 0);
        return;
    }
    const CacheRequest *request = pass->client.request;
    list_append(&client->worker->passes, &pass->link);
    stream_attach(client->stream, &events, pass);
    client->stream = NULL;
    if (is_write)
        write_open(&pass->write, client->worker, request, &pass->task);
    if (start.size)
        on_request_body(pass, start);
    else if (pass->forward.upload.has_ended || request->http.wants_websocket)
        move(pass, PASS_AWAITING_HEAD);
}

void passes_abort(Worker *worker) {
    LIST_EACH (link, &worker->passes) {
        Pass *pass = OWNER_OF(link, Pass, link);
        pass->failure = REASON_OVERLOADED;
        proceed(pass);
    }
}
