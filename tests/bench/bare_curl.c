/* Usage: bare-curl PORT URL
 * The least that a proxy on libcurl can do: for each read from a client, it fetches URL with the
 * benchmark's headers and writes the response back. */
#include "bench/listen.h"

#include <curl/curl.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

typedef struct {
    CURL *handle;
    int fd;
    size_t size;
    char bytes[8192];
} Client;

static Client *clients[1 << 16];
static int poller;
static CURLM *multi;

static size_t gather(char *bytes, size_t one, size_t size, void *context) {
    Client *client = context;
    if (size > sizeof client->bytes - client->size)
        return 0;
    memcpy(client->bytes + client->size, bytes, size);
    client->size += size;
    return size;
}

static int watch(CURL *handle, curl_socket_t fd, int what, void *context, void *unused) {
    struct epoll_event event = {
        (what & CURL_POLL_IN ? EPOLLIN : 0U) | (what & CURL_POLL_OUT ? EPOLLOUT : 0U), {.fd = fd}};
    if (epoll_ctl(poller, what == CURL_POLL_REMOVE ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, fd, &event) !=
        0)
        epoll_ctl(poller, EPOLL_CTL_MOD, fd, &event);
    return 0;
}

static void add_client(int fd, const char *url) {
    static struct curl_slist headers[] = {
        {(char *)"Accept: application/json", headers + 1},
        {(char *)"Accept-Language: en-GB,en;q=0.9", headers + 2},
        {(char *)"User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 "
                 "Firefox/128.0",
         headers + 3},
        {(char *)"Referer: https://shop.example/products/", NULL}};
    Client *client = clients[fd] = calloc(1, sizeof *client);
    client->fd = fd;
    client->handle = curl_easy_init();
    curl_easy_setopt(client->handle, CURLOPT_URL, url);
    curl_easy_setopt(client->handle, CURLOPT_PROXY, "");
    curl_easy_setopt(client->handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client->handle, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(client->handle, CURLOPT_HEADER, 1L);
    curl_easy_setopt(client->handle, CURLOPT_WRITEFUNCTION, gather);
    curl_easy_setopt(client->handle, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(client->handle, CURLOPT_PRIVATE, client);
    watch(NULL, fd, CURL_POLL_IN, NULL, NULL);
}

static void read_request(Client *client) {
    client->size = 0;
    if (recv(client->fd, client->bytes, sizeof client->bytes, 0) > 0) {
        curl_multi_add_handle(multi, client->handle);
        return;
    }
    curl_multi_remove_handle(multi, client->handle);
    curl_easy_cleanup(client->handle);
    clients[client->fd] = NULL;
    close(client->fd);
    free(client);
}

static void act(curl_socket_t fd) {
    int count;
    curl_multi_socket_action(multi, fd, 0, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &count));) {
        Client *client;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &client);
        curl_multi_remove_handle(multi, client->handle);
        send(client->fd, client->bytes, client->size, MSG_NOSIGNAL);
    }
}

int main(int count, char **arguments) {
    int listener = listen_at(arguments[1]);
    poller = epoll_create1(0);
    multi = curl_multi_init();
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, 256L);
    watch(NULL, listener, CURL_POLL_IN, NULL, NULL);
    for (;;) {
        struct epoll_event events[512];
        int ready = epoll_wait(poller, events, 512, 1000);
        for (int i = 0; i < ready; i++) {
            int fd = events[i].data.fd;
            if (fd == listener)
                add_client(accept(listener, NULL, NULL), arguments[2]);
            else if (clients[fd])
                read_request(clients[fd]);
            else
                act(fd);
        }
        act(CURL_SOCKET_TIMEOUT);
    }
}
