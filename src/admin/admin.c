/* Who may make which call. */
#include "admin/call.h"

#include "http/target.h"
#include "request/purge_method.h"

#include <stdlib.h>

enum { CONNECTIONS_MAX = 128, BODY_SIZE_MAX = 4 << 20 };

/* The page is one answer, so that a listener that wants a token needs no public paths for it. */
static const unsigned char markup[] = {
#include "admin/status.html.bytes"
};
static const unsigned char style[] = {
#include "admin/status.css.bytes"
};
static const unsigned char script[] = {
#include "admin/status.js.bytes"
};

static void send_text(AdminCall *call, int status, const char *type, Text text) {
    call_send(call, status, type, &(Buffer){.at = (char *)text.at, .size = text.size});
}

static void send_page(AdminCall *call, int status) {
    Buffer page = {0};
    buffer_format(&page, "%.*s<style>\n%.*s</style>\n<script>\n%.*s</script>\n", (int)sizeof markup,
                  markup, (int)sizeof style, style, (int)sizeof script, script);
    call_send(call, status, "text/html; charset=utf-8", &page);
    buffer_free(&page);
}

static void answer_page(AdminCall *call) {
    send_page(call, 200);
}

static void answer_health(AdminCall *call) {
    send_text(call, 200, "text/plain", TEXT("ok\n"));
}

/* Neither Redis nor an origin counts here: an instance without them still has answers to give. */
static void answer_ready(AdminCall *call) {
    Admin *admin = call->admin;
    if (admin->is_warming) {
        WarmProgress progress = warmer_progress(admin->proxy->warmer);
        admin->is_warming = progress.done < progress.total;
    }
    if (admin->is_draining || admin->is_warming)
        send_text(call, 503, "text/plain",
                  admin->is_draining ? TEXT("draining\n") : TEXT("warming\n"));
    else
        send_text(call, 200, "text/plain", TEXT("ready\n"));
}

typedef struct {
    const char *path, *methods;
    void (*answer)(AdminCall *call);
    bool is_public;
} Resource;

static const Resource resources[] = {
    {"/metrics", "GET HEAD", answer_metrics, true},
    {"/healthz", "GET HEAD", answer_health, true},
    {"/readyz", "GET HEAD", answer_ready, true},
    {"/", "GET HEAD", answer_page},
    {"/status", "GET HEAD", answer_status},
    {"/explain", "GET POST", answer_explain},
    {"/warm", "GET POST", answer_warm},
    {"/purge", "POST", answer_purge},
    {"/advice", "GET POST", answer_advice},
    {"/list", "POST", answer_list},
    {"/tail", "POST", answer_tail},
};

static const Resource *find_resource(Text path) {
    for (size_t i = 0; i < COUNT(resources); i++)
        if (text_equal(path, text_of(resources[i].path)))
            return &resources[i];
    return NULL;
}

/* A name that is not ours may have been rebound to loopback by a web page, and a proxy on this host
 * may be passing on a stranger's request. */
static bool is_plainly_local(const Request *request) {
    Text host;
    int port;
    bool is_unix = IN6_IS_ADDR_UNSPECIFIED(&request->peer);
    bool is_ours =
        !request->host.size || (host_split(request->host, &host, &port) && host_is_loopback(host));
    return (is_unix || is_ours) && !fields_get_named(&request->fields, TEXT("via")).size &&
           !(request->fields.present &
             (FIELD_BIT(FORWARDED) | FIELD_BIT(X_FORWARDED_FOR) | FIELD_BIT(CLIENT_ADDRESS)));
}

static bool is_allowed(const Admin *admin, const Request *request, bool is_exposed) {
    Text authorization = fields_get_named(&request->fields, TEXT("authorization"));
    if (authorization.size && admin->config->admin.token.size)
        return admin_token_matches(admin->config, authorization);
    return !is_exposed && is_plainly_local(request);
}

static bool is_from_another_site(const Request *request) {
    Text origin = fields_get_named(&request->fields, TEXT("origin"));
    if (!origin.size)
        return false;
    text_cut(&origin, '/');
    return !text_like(text_after(origin, 1), request->host);
}

static void refuse_stranger(AdminCall *call, const Resource *resource) {
    /* The page holds no data, and is where a browser's user types the token. */
    if (resource->answer == answer_page)
        send_page(call, 401);
    else if (call->admin->config->admin.token.size)
        call_refuse(call, 401, "this call needs the admin token, as Authorization: Bearer TOKEN");
    else
        call_refuse(call, 403, "off loopback this call needs a token; set [admin] token");
}

static void run_with_body(AdminCall *call) {
    json_error_t error;
    Text body = text_without_bom(buffer_text(&call->body));
    call->json = json_loadb(body.at, body.size, JSON_REJECT_DUPLICATES, &error);
    call->is_answering = true;
    if (call->body.failed)
        call_refuse(call, 503, "out of memory");
    else if (!call->json)
        call_refuse(call, 400, "the body is not JSON: %s", error.text);
    else if (!json_is_object(call->json))
        call_refuse(call, 400, "the body must be a JSON object");
    else
        call->answer(call);
}

static void refuse_long_body(AdminCall *call) {
    call_refuse(call, 413, "the body is over %d MB; send several", BODY_SIZE_MAX >> 20);
}

static void on_body(void *owner, Text data) {
    AdminCall *call = owner;
    if (call->body.size + data.size > BODY_SIZE_MAX)
        refuse_long_body(call);
    else
        buffer_add(&call->body, data);
}

static void on_body_end(void *call, Text trailers) {
    run_with_body(call);
}

static void on_closed(void *owner) {
    AdminCall *call = owner;
    call->stream = NULL;
    if (!call->is_answering)
        call_send(call, 0, NULL, NULL);
}

/* A browser sends application/json to another site only after a preflight, which always fails. */
static void start_post(AdminCall *call, const Request *request) {
    static const StreamEvents events = {on_body, on_body_end, NULL, on_closed};
    Text type = media_type_of(fields_get(&request->fields, FIELD_CONTENT_TYPE));
    if (is_from_another_site(request)) {
        call_refuse(call, 403, "another site's page may not make this call");
    } else if (!text_like(type, TEXT("application/json"))) {
        call_refuse(call, 415, "this call needs Content-Type: application/json");
    } else if (request->body_size > BODY_SIZE_MAX) {
        refuse_long_body(call);
    } else {
        stream_attach(call->stream, &events, call);
        buffer_add(&call->body, request->body);
        if (request_has_whole_body(request))
            run_with_body(call);
    }
}

static void handle(Admin *admin, Stream *stream, const Request *request, bool is_exposed) {
    const Resource *resource = find_resource(target_path(request->target));
    AdminCall *call = calloc(1, sizeof *call);
    if (!call) {
        stream_respond(stream, &(Response){.status = 503, .is_whole = true});
        return;
    }
    *call = (AdminCall){admin, stream, resource ? resource->answer : NULL};
    buffer_add(&call->query, text_after(target_query(request->target), 1));
    if (request->fault)
        call_refuse(call, request->fault, "the request is malformed or over a limit");
    else if (!resource)
        call_refuse(call, 404, "there is no such call");
    else if (!resource->is_public && !is_allowed(admin, request, is_exposed))
        refuse_stranger(call, resource);
    else if (!text_like_any(request->method, resource->methods))
        call_refuse(call, 405, "this call takes only: %s", resource->methods);
    else if (request_is(request, "POST"))
        start_post(call, request);
    else
        call->answer(call);
}

static void handle_loopback(void *admin, Stream *stream, Request *request) {
    handle(admin, stream, request, false);
}

static void handle_exposed(void *admin, Stream *stream, Request *request) {
    handle(admin, stream, request, true);
}

static void start_server(Admin *admin, Server *server, Loop *loop, Handler handler) {
    server->loop = loop;
    server->handler = handler;
    server->context = admin;
    server->connection_count = &admin->connection_count;
    server_start(server);
}

void admin_start(Admin *admin, Loop *loop) {
    start_server(admin, &admin->loopback, loop, handle_loopback);
    start_server(admin, &admin->exposed, loop, handle_exposed);
}

void admin_configure(Admin *admin, const Config *config) {
    admin->config = config;
    advisor_finish(admin->proxy->observatory->advisor, "the conf was reloaded");
    /* Strangers must not be able to use up the operator's connections. */
    server_configure(&admin->loopback, &config->server, NULL, 2 * (size_t)CONNECTIONS_MAX);
    server_configure(&admin->exposed, &config->server, NULL, CONNECTIONS_MAX);
}

bool admin_listen(Admin *admin, int fd, const Address *address) {
    return server_listen(address_is_local(address) ? &admin->loopback : &admin->exposed, fd, false);
}
