#include "harness/origin.h"

#include "encoding/coding.h"

#include <pthread.h>
#include <sys/socket.h>

static struct {
    pthread_mutex_t lock;
    pthread_cond_t released;
    Reply reply;
    Hold hold;
    int port, releases, count, connections, open, most_open;
    Message latest;
    Buffer latest_head, latest_body, latest_trailers;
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

static void *serve_connection(void *fd) {
    Wire wire = *wire_of(*(int *)fd);
    free(fd);
    LOCKED(origin.connections++);
    while (take_turn(&wire))
        scratch_reset();
    scratch_reset();
    wire_close(&wire);
    return NULL;
}

static void *accept_connections(void *listener) {
    for (int *fd; (fd = malloc(sizeof *fd));) {
        *fd = accept4(*(int *)listener, NULL, NULL, SOCK_CLOEXEC);
        in_background(serve_connection, fd);
    }
    return NULL;
}

void origin_listen(int port) {
    int *listener = scratch(sizeof *listener);
    *listener = listen_on(port);
    in_background(accept_connections, listener);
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
