#include "harness/wire.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>

enum { KEPT_SIZE = 4 << 20, PATTERN_PERIOD = 23, PIECE_SIZE = 1000 * PATTERN_PERIOD };

static char pattern[PIECE_SIZE + PATTERN_PERIOD];

__attribute__((constructor)) static void fill_pattern(void) {
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)('a' + i % PATTERN_PERIOD);
}

static Text pattern_piece(size_t from, size_t to) {
    return (Text){pattern + from % PATTERN_PERIOD, MIN(to - from, PIECE_SIZE)};
}

void add_pattern(Buffer *out, size_t from, size_t to) {
    for (; from < to; from += PIECE_SIZE)
        buffer_add(out, pattern_piece(from, to));
}

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
}

Wire *wire_of(int fd) {
    Wire *wire = scratch(sizeof *wire);
    wire->fd = fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return wire;
}

Wire *wire_try(int port) {
    struct sockaddr_in address = loopback(port);
    struct timeval patience = {.tv_sec = PATIENCE / SECOND};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return wire_of(fd);
    close(fd);
    return NULL;
}

Wire *wire_open(int port) {
    Wire *wire = wire_try(port);
    REQUIRE(wire, "cannot connect to port %d: %s", port, strerror(errno));
    return wire;
}

int listen_on(int port) {
    return listen_at(1, port);
}

int listen_at(int last, int port) {
    struct sockaddr_in address = loopback(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK - 1 + (uint32_t)last);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 4096) == 0,
            "cannot listen on port %d", port);
    return fd;
}

bool wire_write(Wire *wire, Text bytes) {
    if (wire->tls)
        return !bytes.size || SSL_write(wire->tls, bytes.at, (int)bytes.size) > 0;
    for (ssize_t sent; bytes.size; bytes = text_after(bytes, (size_t)sent))
        if ((sent = send(wire->fd, bytes.at, bytes.size, MSG_NOSIGNAL)) < 0)
            return false;
    return true;
}

bool wire_send_pattern(Wire *wire, size_t from, size_t to, bool is_chunked) {
    for (; from < to; from += PIECE_SIZE) {
        Text piece = pattern_piece(from, to);
        if (is_chunked)
            wire_send(wire, "%zx\r\n", piece.size);
        if (!wire_write(wire, piece) || !wire_write(wire, is_chunked ? TEXT("\r\n") : TEXT("")))
            return false;
    }
    return true;
}

static ssize_t receive(Wire *wire) {
    if (!wire->tls)
        return recv(wire->fd, wire->bytes, sizeof wire->bytes, 0);
    errno = 0;
    return SSL_read(wire->tls, wire->bytes, sizeof wire->bytes);
}

Text wire_take(Wire *wire, size_t size) {
    if (wire->start == wire->end) {
        ssize_t received;
        while ((received = receive(wire)) < 0 && errno == EINTR)
            continue;
        REQUIRE(received >= 0 || errno != EAGAIN, "a request hung");
        errno = received < 0 ? errno : 0;
        wire->start = 0;
        wire->end = (size_t)MAX(received, 0);
    }
    Text taken = {wire->bytes + wire->start, MIN(size, wire->end - wire->start)};
    wire->start += taken.size;
    return taken;
}

static void drop(Wire *wire) {
    SSL_free(wire->tls);
    wire->tls = NULL;
    close(wire->fd);
    wire->fd = -1;
}

void wire_close(Wire *wire) {
    if (wire->tls)
        SSL_shutdown(wire->tls);
    drop(wire);
}

void wire_reset(Wire *wire) {
    setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    drop(wire);
}

/* Reads a line, or with `is_block` up to an empty one. Empty if the peer closes first. */
static char *read_lines(Wire *wire, bool is_block) {
    BUFFER_ON_STACK(lines, 1024);
    bool has_ended = false;
    for (Text byte; !has_ended && (byte = wire_take(wire, 1)).size;) {
        buffer_add(&lines, byte);
        has_ended = byte.at[0] == '\n' && (!is_block || lines.size == 2 ||
                                           text_ends(buffer_text(&lines), TEXT("\r\n\r\n")));
    }
    char *string = string_of(has_ended ? buffer_text(&lines) : TEXT(""));
    buffer_free(&lines);
    return string;
}

Message wire_read_head(Wire *wire) {
    Message message = {.head = read_lines(wire, true), .body = scratch(1), .trailers = scratch(1)};
    if (strncmp(message.head, "HTTP/1.1 ", 9) == 0)
        message.status = (int)strtol(message.head + 9, NULL, 10);
    return message;
}

static bool read_bytes(Wire *wire, Message *message, Buffer *kept, size_t size) {
    for (Text piece; size && (piece = wire_take(wire, size)).size; size -= piece.size) {
        message->is_pattern &=
            text_equal(piece, pattern_piece(message->size, message->size + piece.size));
        message->size += piece.size;
        if (kept->size < KEPT_SIZE)
            buffer_add(kept, piece);
    }
    return !size;
}

static bool read_chunks(Wire *wire, Message *message, Buffer *kept) {
    for (const char *line; *(line = read_lines(wire, false));) {
        size_t size = strtoul(line, NULL, 16);
        if (!size)
            return *(message->trailers = read_lines(wire, true));
        if (!read_bytes(wire, message, kept, size) || strcmp(read_lines(wire, false), "\r\n") != 0)
            break;
    }
    return false;
}

void wire_read_body(Wire *wire, Message *message) {
    const char *length = header(*message, "Content-Length");
    int status = message->status;
    Buffer kept = {0};
    message->is_pattern = true;
    if (*header(*message, "Transfer-Encoding"))
        message->is_whole = read_chunks(wire, message, &kept);
    else if (*length)
        message->is_whole = read_bytes(wire, message, &kept, strtoul(length, NULL, 10));
    else if (status >= 200 && status != 204 && status != 304)
        message->is_whole = !read_bytes(wire, message, &kept, SIZE_MAX) && !errno;
    else
        message->is_whole = *message->head;
    message->body = string_of(buffer_text(&kept));
    buffer_free(&kept);
}

Message wire_read(Wire *wire) {
    Message message = wire_read_head(wire);
    wire_read_body(wire, &message);
    return message;
}

Message wire_finish(Wire *wire) {
    Message message = wire_read(wire);
    wire_reset(wire);
    return message;
}

char *header(Message message, const char *name) {
    const char *start = format("\r\n%s:", name);
    const char *found = strcasestr(message.head, start);
    const char *value = found ? found + strlen(start) : "";
    return string_of(text_trim((Text){value, strcspn(value, "\r")}));
}
