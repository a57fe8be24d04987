#include "harness/origin.h"

#include "encoding/coding.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>

static struct {
    pthread_mutex_t lock;
    pthread_cond_t released;
    Reply reply;
    Hold hold;
    int port, releases, count, connections, open, most_open;
    Message latest;
    Buffer latest_head, latest_body, latest_trailers, offered;
    SSL_CTX *tls;
} origin = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

#define LOCKED(statement) \
    do { \
        pthread_mutex_lock(&origin.lock); \
        statement; \
        pthread_mutex_unlock(&origin.lock); \
    } while (0)

typedef struct {
    Exchange exchange;
    Reply reply;
    Hold hold;
    int releases;
} Turn;

static void replace(Buffer *buffer, const char *text) {
    buffer_clear(buffer);
    buffer_add(buffer, text_of(text));
}

static void begin_turn(Turn *turn) {
    turn->exchange.number = ++origin.count;
    turn->reply = origin.reply;
    turn->hold = origin.hold;
    turn->releases = origin.releases;
    origin.open++;
    origin.most_open = MAX(origin.most_open, origin.open);
    origin.latest = turn->exchange.request;
    replace(&origin.latest_head, origin.latest.head);
    replace(&origin.latest_body, origin.latest.body);
    replace(&origin.latest_trailers, origin.latest.trailers);
}

static void wait_at(const Turn *turn, Hold stage) {
    pthread_mutex_lock(&origin.lock);
    while (turn->hold == stage && turn->releases == origin.releases)
        pthread_cond_wait(&origin.released, &origin.lock);
    pthread_mutex_unlock(&origin.lock);
}

static Text body_of(const Turn *turn) {
    Message request = turn->exchange.request;
    const Reply *reply = &turn->reply;
    Text body = text_of(
        reply->body ? reply->body
                    : format("%d:%s%s%s%s%s", turn->exchange.number, header(request, "Cookie"),
                             header(request, "Authorization"), header(request, "Accept-Language"),
                             header(request, "X-Who"), request.body));
    if (!reply->is_gzip)
        return body;
    Blob *gzip = coding_compress(body);
    body = (Text){string_of(blob_slice(gzip).text), gzip->size};
    blob_release(gzip);
    return body;
}

static bool send_part(const Turn *turn, Text body, size_t from, size_t to) {
    Wire *wire = turn->exchange.wire;
    if (turn->reply.size || from == to)
        return wire_send_pattern(wire, from, to, turn->reply.is_chunked);
    if (turn->reply.is_chunked)
        wire_send(wire, "%zx\r\n", to - from);
    return wire_write(wire, (Text){body.at + from, to - from}) &&
           wire_write(wire, turn->reply.is_chunked ? TEXT("\r\n") : TEXT(""));
}

static bool send_reply(const Turn *turn) {
    const Reply *reply = &turn->reply;
    Wire *wire = turn->exchange.wire;
    const char *headers = reply->headers ? reply->headers : "";
    const char *etag = header(turn->exchange.request, "If-None-Match");
    if (*etag && strstr(headers, etag))
        return wire_send(wire, "HTTP/1.1 304 Not Modified\r\n%s\r\n", headers);
    Text body = body_of(turn);
    size_t size = reply->size ? reply->size : body.size;
    wire_send(wire, "HTTP/1.1 %d Said\r\n%s%s%s\r\n\r\n", reply->status ? reply->status : 200,
              headers, reply->is_gzip ? "Content-Encoding: gzip\r\n" : "",
              reply->is_chunked ? "Transfer-Encoding: chunked"
                                : format("Content-Length: %zu", size));
    if (strncmp(turn->exchange.request.head, "HEAD ", 5) == 0)
        return true;
    size_t half = turn->hold == HOLD_BODY || reply->is_cut ? size / 2 : 0;
    send_part(turn, body, 0, half);
    wait_at(turn, HOLD_BODY);
    return !reply->is_cut && send_part(turn, body, half, size) &&
           wire_write(wire, reply->is_chunked ? TEXT("0\r\n\r\n") : TEXT(""));
}

static bool take_turn(Wire *wire) {
    Turn turn = {.exchange = {wire, wire_read(wire)}};
    if (!turn.exchange.request.is_whole)
        return false;
    Text line = text_of(turn.exchange.request.head);
    text_cut(&line, ' ');
    turn.exchange.target = string_of(text_cut(&line, ' '));
    LOCKED(begin_turn(&turn));
    wait_at(&turn, HOLD_HEAD);
    bool goes_on = !turn.reply.script || turn.reply.script(&turn.exchange, &turn.reply);
    if (turn.reply.delay)
        usleep((useconds_t)turn.reply.delay);
    LOCKED(origin.open--);
    if (goes_on && turn.reply.raw)
        wire_write(wire, text_of(turn.reply.raw));
    return goes_on && !turn.reply.raw && send_reply(&turn);
}

/* Connections are still being served while a test's process exits. */
static void keep_openssl_to_the_end(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

/* A constructor would be too late, since libjose's own starts OpenSSL. */
__attribute__((used, section(".preinit_array"))) static void (*const first_call)(void) =
    keep_openssl_to_the_end;

static int note_offer(SSL *tls, const unsigned char **chosen, unsigned char *chosen_size,
                      const unsigned char *offer, unsigned size, void *unused) {
    LOCKED(buffer_clear(&origin.offered);
           buffer_add(&origin.offered, (Text){(const char *)offer, size}));
    return SSL_TLSEXT_ERR_NOACK;
}

char *origin_offered(void) {
    char *offered;
    LOCKED(offered = string_of(buffer_text(&origin.offered)));
    return offered;
}

const char *origin_trusted_in(const char *conf) {
    if (!origin.tls) {
        make_certificate("origin.test");
        signal(SIGPIPE, SIG_IGN);
        SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
        SSL_CTX_use_certificate_chain_file(tls, "origin.test.pem");
        SSL_CTX_use_PrivateKey_file(tls, "origin.test.key", SSL_FILETYPE_PEM);
        SSL_CTX_set_alpn_select_cb(tls, note_offer, NULL);
        SSL_CTX_set_session_id_context(tls, (const unsigned char *)"origin", 6);
        LOCKED(origin.tls = tls);
    }
    const char *title = "[upstream default]";
    const char *found = strstr(conf, title);
    return format("%.*s\n%s\nca_file = origin.test.pem\n%s",
                  (int)(found ? (size_t)(found - conf) : strlen(conf)), conf, title,
                  found ? found + strlen(title) : "");
}

void origin_demand_certificate(const char *path) {
    LOCKED(SSL_CTX_load_verify_file(origin.tls, path);
           SSL_CTX_set_verify(origin.tls, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL));
}

static bool shake_hands_if_asked(Wire *wire) {
    char first = 0;
    recv(wire->fd, &first, 1, MSG_PEEK);
    if (first != SSL3_RT_HANDSHAKE)
        return true;
    LOCKED(wire->tls = origin.tls ? SSL_new(origin.tls) : NULL);
    return wire->tls && SSL_set_fd(wire->tls, wire->fd) && SSL_accept(wire->tls) == 1;
}

Wire *origin_accept(int listener) {
    Wire *wire = wire_of(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    REQUIRE(shake_hands_if_asked(wire), "the handshake failed");
    return wire;
}

static void *serve_connection(void *fd) {
    Wire wire = *wire_of(*(int *)fd);
    free(fd);
    LOCKED(origin.connections++);
    if (shake_hands_if_asked(&wire))
        while (take_turn(&wire))
            scratch_reset();
    scratch_reset();
    wire_close(&wire);
    return NULL;
}

void origin_take_over(const Wire *wire) {
    int *fd = malloc(sizeof *fd);
    REQUIRE(fd, "out of memory");
    *fd = wire->fd;
    in_background(serve_connection, fd);
}

static void *accept_connections(void *listener) {
    for (int *fd; (fd = malloc(sizeof *fd));) {
        *fd = accept4(*(int *)listener, NULL, NULL, SOCK_CLOEXEC);
        if (*fd < 0 && errno == EINVAL) {
            free(fd);
            break;
        }
        in_background(serve_connection, fd);
    }
    return NULL;
}

void origin_serve(int listener) {
    int *kept = scratch(sizeof *kept);
    *kept = listener;
    in_background(accept_connections, kept);
}

void origin_listen(int port) {
    origin_serve(listen_on(port));
}

int origin_port(void) {
    if (!origin.port)
        origin_listen(origin.port = reserve_port());
    return origin.port;
}

void origin_set(Reply reply) {
    LOCKED(origin.reply = reply);
}

void origin_hold(Hold hold) {
    LOCKED(origin.hold = hold);
}

void origin_release(void) {
    LOCKED(origin.hold = HOLD_NOTHING; origin.releases++);
    pthread_cond_broadcast(&origin.released);
}

static int read_locked(const int *place) {
    int value;
    LOCKED(value = *place);
    return value;
}

int origin_count(void) {
    return read_locked(&origin.count);
}

int origin_connections(void) {
    return read_locked(&origin.connections);
}

int origin_most_open(void) {
    return read_locked(&origin.most_open);
}

Message origin_saw(void) {
    pthread_mutex_lock(&origin.lock);
    Message latest = origin.latest;
    latest.head = string_of(buffer_text(&origin.latest_head));
    latest.body = string_of(buffer_text(&origin.latest_body));
    latest.trailers = string_of(buffer_text(&origin.latest_trailers));
    pthread_mutex_unlock(&origin.lock);
    return latest;
}
