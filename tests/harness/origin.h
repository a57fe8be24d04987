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
/* Serves on a listening socket, until that is shut down. */
void origin_serve(int listener);

/* Every port also takes TLS, with origin.test.pem, which is for origin.test and 127.0.0.1. This
 * makes it, and returns the conf with a ca_file in its [upstream default]. */
const char *origin_trusted_in(const char *conf);
/* Admits only clients that show this certificate. Call it after origin_trusted_in. */
void origin_demand_certificate(const char *path);
/* The next connection, after its TLS handshake if it begins one, for a test that plays the origin.
 */
Wire *origin_accept(int listener);
/* Serves the rest of a connection that the test has accepted. */
void origin_take_over(const Wire *wire);
/* The protocols that the latest TLS client offered, as in its ALPN extension. */
char *origin_offered(void);

typedef enum { HOLD_NOTHING, HOLD_HEAD, HOLD_BODY } Hold;

/* Requests from now on stop before their head, or halfway through their body, until a release. */
void origin_hold(Hold hold);
void origin_release(void);

int origin_count(void);
int origin_connections(void);
int origin_most_open(void);
/* The latest request. */
Message origin_saw(void);
