/* Usage: floor PORT
 * One read and one write for each request: the kernel's own cost, and the benchmark's origin.
 * A target is /KIND/SIZE/anything. Kind c is cacheable, v also varies, t also has a tag, n is
 * no-store, p is private, f fails and h hangs. /count gives the requests so far, and /count/KIND
 * those of a kind. */
#include "bench/listen.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct {
    char kind;
    long body_size;
    char *bytes;
    size_t size;
} Response;

static long served[128];     /* by kind, and in all at 0 */
static long unread[1 << 16]; /* of a request's body, by descriptor */
static const Response *owed[1 << 16];

static void build(Response *response) {
    char kind = response->kind;
    char *bytes = response->bytes = malloc(1024 + (size_t)response->body_size);
    int size = sprintf(bytes,
                       "HTTP/1.1 %s\r\nServer: api\r\nContent-Type: application/json\r\n"
                       "Cache-Control: %s\r\nETag: \"5f3c9a1be2d47\"\r\n%s%s"
                       "X-Content-Type-Options: nosniff\r\nContent-Length: %ld\r\n\r\n",
                       kind == 'f' ? "503 Service Unavailable" : "200 OK",
                       kind == 'n' || kind == 'f' ? "no-store"
                       : kind == 'p'              ? "private"
                                                  : "public, max-age=3600",
                       kind == 'v' ? "Vary: Accept-Language\r\n" : "",
                       kind == 't' ? "Surrogate-Key: many\r\n" : "", response->body_size);
    response->size = (size_t)(size + response->body_size);
    for (unsigned id = 1; (size_t)size < response->size; id++)
        size += sprintf(bytes + size, "{\"id\":%u,\"sku\":\"%x\",\"price\":%u},", id,
                        id * 2654435761U, id * 7919 % 9973);
}

static const Response *response_for(const char *target) {
    static Response responses[64];
    char kind = target[1];
    long body_size = strtol(target + 3, NULL, 10);
    Response *response = responses;
    while (response->kind && (response->kind != kind || response->body_size != body_size))
        response++;
    if (!response->kind) {
        *response = (Response){kind, body_size};
        build(response);
    }
    return response;
}

typedef struct {
    int fd;
    const Response *response;
} Download;

static void *send_download(void *context) {
    Download *download = context;
    setpriority(PRIO_PROCESS, 0, 19); /* of this thread alone */
    send(download->fd, download->response->bytes, download->response->size, 0);
    close(download->fd);
    free(download);
    return NULL;
}

/* A body that no socket buffer can take has a thread, so that it holds up no other answer. */
static void answer(int fd, const Response *response) {
    pthread_t thread;
    served[0]++;
    served[response->kind & 127]++;
    if (response->size > 4 << 20) {
        Download *download = malloc(sizeof *download);
        *download = (Download){dup(fd), response};
        pthread_create(&thread, NULL, send_download, download);
        pthread_detach(thread);
    } else if (response->kind != 'h') {
        send(fd, response->bytes, response->size, 0);
    }
}

static void serve(int fd) {
    static char input[1 << 18];
    ssize_t size = recv(fd, input, sizeof input - 1, 0);
    if (size <= 0) {
        unread[fd] = 0;
        close(fd);
        return;
    }
    input[size] = '\0';
    if (strncmp(input, "GET /count", 10) == 0) {
        dprintf(fd, "HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n%12ld",
                served[input[10] == '/' ? input[11] & 127 : 0]);
        return;
    }
    if (!unread[fd]) {
        const char *length = input[0] == 'P' ? strcasestr(input, "content-length:") : NULL;
        owed[fd] = response_for(strchr(input, '/'));
        unread[fd] =
            length ? strstr(input, "\r\n\r\n") + 4 - input + strtol(length + 15, NULL, 10) : size;
    }
    if ((unread[fd] -= size) == 0)
        answer(fd, owed[fd]);
}

int main(int count, char **arguments) {
    int listener = listen_at(arguments[1]);
    int poller = epoll_create1(0);
    signal(SIGPIPE, SIG_IGN);
    watch(poller, listener);
    for (;;) {
        struct epoll_event events[512];
        int ready = epoll_wait(poller, events, 512, -1);
        for (int i = 0; i < ready; i++) {
            if (events[i].data.fd == listener)
                watch(poller, accept(listener, NULL, NULL));
            else
                serve(events[i].data.fd);
        }
    }
}
