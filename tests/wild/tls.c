/* Makes the origin an https one, by passing bytes between TLS and its plain port. */
#include "wild/origin.h"

#include "harness/wire.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

static struct {
    SSL_CTX *context;
    int listener, target;
} front;

static void pass_bytes(SSL *tls, Wire *far) {
    char bytes[16384];
    for (bool is_open = true; is_open;) {
        struct pollfd ends[] = {{SSL_get_fd(tls), POLLIN}, {far->fd, POLLIN}};
        poll(ends, 2, -1);
        if (ends[1].revents) {
            ssize_t size = read(far->fd, bytes, sizeof bytes);
            is_open = size > 0 && SSL_write(tls, bytes, (int)size) > 0;
        } else if (ends[0].revents) {
            int size = SSL_read(tls, bytes, sizeof bytes);
            is_open = size > 0 && wire_write(far, (Text){bytes, (size_t)size});
        }
    }
}

static void *serve_connection(void *argument) {
    Wire *near = argument;
    SSL *tls = SSL_new(front.context);
    if (tls && SSL_set_fd(tls, near->fd) && SSL_accept(tls) == 1) {
        Wire *far = wire_open(front.target);
        pass_bytes(tls, far);
        SSL_shutdown(tls);
        wire_close(far);
    }
    SSL_free(tls);
    wire_close(near);
    return NULL;
}

static void *accept_connections(void *unused) {
    for (int fd; (fd = accept4(front.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        in_background(serve_connection, wire_of(fd));
    return NULL;
}

int wild_tls_start(int port) {
    int own_port = reserve_port();
    signal(SIGPIPE, SIG_IGN);
    front.context = SSL_CTX_new(TLS_server_method());
    REQUIRE(front.context && SSL_CTX_use_certificate_chain_file(front.context, "../origin.pem") &&
                SSL_CTX_use_PrivateKey_file(front.context, "../origin.key", SSL_FILETYPE_PEM),
            "cannot load the origin's certificate");
    front.target = port;
    front.listener = listen_on(own_port);
    in_background(accept_connections, NULL);
    return own_port;
}
