/* Restarts under load lose no request, and send the origin none that the cache had the answer to.
 */
#include "test.h"

#include "harness/instance.h"
#include "harness/redis.h"

#include <curl/curl.h>
#include <stdatomic.h>

enum { KEYS = 8, INSTANCES_MAX = 3, KINDS = 5 };

typedef struct {
    Instance *instances[INSTANCES_MAX];
    int tls_ports[INSTANCES_MAX], count;
    /* A balancer's view: once an instance is out, it gets no new connection. */
    atomic_bool is_out[INSTANCES_MAX];
    atomic_int next_kind, running, answers[KINDS], reads_fetched, writes_sent, writes_seen;
    atomic_bool must_stop;
} Load;

static Load load;

static bool count_request(Exchange *exchange, Reply *reply) {
    bool is_write = strcmp(exchange->target, "/write") == 0;
    ++*(is_write ? &load.writes_seen : &load.reads_fetched);
    reply->body = exchange->target;
    return true;
}

static const char *next_target(int turn) {
    load.writes_sent += turn % 4 == 0;
    return turn % 4 ? format("/%d", random_below(KEYS)) : "/write";
}

/* This client never tries again, as libcurl would on a connection that it found closed. */
static void ask_plainly(Wire *wire, int place, int turn, bool keeps_alive) {
    const char *target = next_target(turn);
    if (wire->fd < 0)
        *wire = *wire_open(load.instances[place]->port);
    send_request(wire, format("%s %s", turn % 4 ? "GET" : "POST", target), "",
                 turn % 4 ? NULL : "data");
    Message answer = wire_read(wire);
    assert_body(answer, target);
    if (!keeps_alive || strstr(answer.head, "Connection: close")) {
        wire_close(wire);
        wire->fd = -1;
    }
}

static size_t collect(char *bytes, size_t one, size_t size, void *body) {
    buffer_add(body, (Text){bytes, size});
    return size;
}

/* A restarted instance must not inherit a client's socket, and hold it open. */
static curl_socket_t open_socket(void *unused, curlsocktype purpose,
                                 struct curl_sockaddr *address) {
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void ask_securely(CURL *curl, int place, int turn, long version) {
    const char *target = next_target(turn);
    BUFFER_ON_STACK(body, 256);
    curl_easy_setopt(curl, CURLOPT_URL,
                     format("https://127.0.0.1:%d%s", load.tls_ports[place], target));
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_CAINFO, "a.test.pem");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, version);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, "data");
    curl_easy_setopt(curl, CURLOPT_HTTPGET, (long)(turn % 4 != 0));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
    CURLcode result = curl_easy_perform(curl);
    REQUIRE(result == CURLE_OK, "%s: %s", target, curl_easy_strerror(result));
    REQUIRE(strcmp(buffer_string(&body), target) == 0, "%s got %s", target, buffer_string(&body));
    buffer_free(&body);
}

typedef struct {
    Wire wire;
    CURL *curl;
} Client;

static void disconnect(Client *client) {
    if (client->wire.fd >= 0)
        wire_close(&client->wire);
    curl_easy_cleanup(client->curl);
    *client = (Client){.wire.fd = -1};
}

/* Kinds 0 and 1 are plain, with new and kept connections; 2 is TLS; the rest are HTTP/2. */
static void *keep_asking(void *unused) {
    int kind = load.next_kind++;
    Client clients[INSTANCES_MAX] = {{.wire.fd = -1}, {.wire.fd = -1}, {.wire.fd = -1}};
    for (int turn = 0; !load.must_stop; turn++, usleep(1000)) {
        int place = random_below(load.count);
        Client *client = &clients[place];
        if (load.is_out[place]) {
            disconnect(client);
            continue;
        }
        if (kind >= 2 && !client->curl)
            client->curl = curl_easy_init();
        if (kind < 2)
            ask_plainly(&client->wire, place, turn, kind);
        else
            ask_securely(client->curl, place, turn,
                         kind == 2 ? CURL_HTTP_VERSION_1_1 : CURL_HTTP_VERSION_2TLS);
        load.answers[kind]++;
        scratch_reset();
    }
    for (int i = 0; i < INSTANCES_MAX; i++)
        disconnect(&clients[i]);
    load.running--;
    return NULL;
}

static void await_traffic(void) {
    for (int kind = 0; kind < KINDS; kind++) {
        int before = load.answers[kind];
        AWAIT(load.answers[kind] >= before + 5);
    }
}

static void start_load(int count, const char *conf) {
    origin_answers(.headers = CACHEABLE, .script = count_request);
    make_certificate("a.test");
    curl_global_init(CURL_GLOBAL_DEFAULT);
    for (load.count = 0; load.count < count; load.count++) {
        int port = load.tls_ports[load.count] = reserve_port();
        load.instances[load.count] = instance_start(format(
            "[server]\nlisten_tls = %d\ntls_certificate = a.test.pem\ntls_key = a.test.key\n%s",
            port, conf));
    }
    for (int key = 0; key < KEYS; key++)
        get(load.instances[0], format("/%d", key));
    for (load.running = 0; load.running < KINDS; load.running++)
        in_background(keep_asking, NULL);
    await_traffic();
}

static void finish_load(void) {
    await_traffic();
    load.must_stop = true;
    AWAIT(!load.running);
    ck_assert_int_eq(load.reads_fetched, KEYS);
    ck_assert_int_eq(load.writes_seen, load.writes_sent);
}

TEST_EACH(twenty_handovers_lose_no_request_and_cause_no_refetch, 2) {
    pid_t old[20];
    if (which)
        redis_start("");
    start_load(1, which ? "[cache]\nsnapshot = snapshot" : "");
    for (size_t i = 0; i < COUNT(old); i++) {
        old[i] = instance_hand_over(load.instances[0]);
        ck_assert(old[i]);
        await_traffic();
    }
    for (size_t i = 0; i < COUNT(old); i++)
        ck_assert_int_eq(reap(old[i], 0), 0);
    finish_load();
    assert_lacks(instance_log(load.instances[0]), " error: ");
}

TEST(a_rolling_restart_behind_a_balancer_loses_no_request_and_causes_no_refetch) {
    RedisServer *redis = redis_start("");
    start_load(INSTANCES_MAX, "shutdown_delay = 3s");
    redis_await_settled(redis);
    for (int i = 0; i < INSTANCES_MAX; i++) {
        Instance *instance = load.instances[i];
        kill(instance->pid, SIGTERM);
        AWAIT(admin(instance, "/readyz", NULL).status == 503);
        assert_body(get(instance, "/0"), "/0");
        load.is_out[i] = true;
        instance_await_exit(instance);
        instance_resume(instance);
        assert_status(admin(instance, "/readyz", NULL), 200);
        load.is_out[i] = false;
        await_traffic();
    }
    finish_load();
}
