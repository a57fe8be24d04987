/* Blocking HTTP/1.1 on a socket, for the tests' clients and for their origin. It shares no parsing
 * with the product. Everything that it returns is scratch memory. */
#pragma once

#include "harness/support.h"

typedef struct {
    int fd;
    struct ssl_st *tls; /* NULL unless it has accepted TLS; then only one thread may use it */
    size_t start, end;
    char bytes[4096];
} Wire;

typedef struct {
    char *head, *body, *trailers;
    size_t size;     /* of the body, of which only the first megabytes are kept */
    int status;      /* 0 in a request, and if no head came */
    bool is_whole;   /* it ended as its framing said it would */
    bool is_pattern; /* every byte was that of add_pattern */
} Message;

/* NULL if nobody listens. */
Wire *wire_try(int port);
Wire *wire_open(int port);
Wire *wire_of(int fd);
int listen_on(int port);
/* At 127.0.0.LAST. */
int listen_at(int last, int port);
bool wire_write(Wire *wire, Text bytes);
#define wire_send(wire, ...) wire_write(wire, text_of(format(__VA_ARGS__)))
/* Sends bytes `from` up to `to` of an endless pattern. */
bool wire_send_pattern(Wire *wire, size_t from, size_t to, bool is_chunked);
void add_pattern(Buffer *out, size_t from, size_t to);
/* Up to `size` bytes; nothing once the peer has closed. */
Text wire_take(Wire *wire, size_t size);
void wire_close(Wire *wire);
void wire_reset(Wire *wire);

Message wire_read_head(Wire *wire);
void wire_read_body(Wire *wire, Message *message);
Message wire_read(Wire *wire);
/* Reads a message, and closes. */
Message wire_finish(Wire *wire);

/* The first field's value, or "". */
char *header(Message message, const char *name);
