/* The tests' origin: a thread for each connection, which answers as the test has last said. Any
 * thread may call these. */
#pragma once

#include "harness/wire.h"

typedef struct Reply Reply;

typedef struct {
    Wire *wire;
    Message request;
    const char *target;
    int number; /* from 1 */
} Exchange;

/* With no body given, it is "NUMBER:" and then whatever tells one request from another: Cookie,
 * Authorization, Accept-Language, X-Who and the body. An If-None-Match that is among the headers
 * gets a 304. */
struct Reply {
    int status; /* 200 if left out */
    bool is_chunked, is_cut, is_gzip;
    const char *headers, *body;
    size_t size;     /* a body of this much pattern */
    const char *raw; /* sent in place of everything, before closing */
    Time delay;      /* for an origin that must really be slow */
    /* Called first. It may change the reply, or answer by itself and return false to close. */
    bool (*script)(Exchange *exchange, Reply *reply);
};

#define CACHEABLE "Cache-Control: max-age=600\r\n"
/* Stale on arrival, so that no test has to wait for an expiry. */
#define EXPIRED(more) "Cache-Control: max-age=10" more "\r\nAge: 15\r\n"

void origin_set(Reply reply);
#define origin_answers(...) origin_set((Reply){__VA_ARGS__})
/* Its first port, on which it listens from the first call on. */
int origin_port(void);
void origin_listen(int port);

typedef enum { HOLD_NOTHING, HOLD_HEAD, HOLD_BODY } Hold;

/* Requests from now on stop before their head, or halfway through their body, until a release. */
void origin_hold(Hold hold);
void origin_release(void);

int origin_count(void);
int origin_connections(void);
int origin_most_open(void);
/* The latest request. */
Message origin_saw(void);
