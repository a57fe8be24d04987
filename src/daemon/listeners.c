#include "daemon/listeners.h"

#include "base/log.h"
#include "net/listener.h"

#include <errno.h>
#include <stdlib.h>

typedef enum { FOR_CLIENTS, FOR_TLS, FOR_ADMIN, PURPOSE_COUNT } Purpose;

typedef struct Listener {
    Purpose purpose;
    const char *name;
    Address address;
    int fds[WORKERS_MAX];
} Listener;

bool listeners_open(Listeners *listeners, const Config *config, size_t workers, Buffer *errors) {
    static const char *const remedies[] = {"--listen", "listen_tls", "--admin"};
    const Words *lists[] = {&config->server.listen, &config->server.listen_tls,
                            &config->admin.listen};
    listeners->items =
        calloc(lists[0]->count + lists[1]->count + lists[2]->count, sizeof(Listener));
    for (Purpose purpose = 0; listeners->items && purpose < PURPOSE_COUNT; purpose++) {
        for (size_t i = 0; i < lists[purpose]->count; i++) {
            Listener *listener = &listeners->items[listeners->count];
            listener->purpose = purpose;
            listener->name = lists[purpose]->items[i].at;
            address_parse(text_of(listener->name), &listener->address);
            if (!listener_open(&listener->address, listener->fds,
                               purpose == FOR_ADMIN ? 1 : workers)) {
                buffer_format(errors, "cannot listen on %s: %s; choose another address with %s\n",
                              listener->name, strerror(errno), remedies[purpose]);
                return false;
            }
            listeners->count++;
        }
    }
    return listeners->items != NULL;
}

bool listeners_hand_over(const Listeners *listeners, Proxy *proxy, Admin *admin) {
    static const char *const services[] = {"clients", "clients with TLS", "status and metrics"};
    for (size_t i = 0; i < listeners->count; i++) {
        const Listener *listener = &listeners->items[i];
        if (listener->purpose == FOR_ADMIN
                ? !admin_listen(admin, listener->fds[0], &listener->address)
                : !proxy_listen(proxy, listener->fds, listener->purpose == FOR_TLS))
            return false;
        log_info("serving %s on %s", services[listener->purpose], listener->name);
    }
    return true;
}

void listeners_remove(const Listeners *listeners, bool of_admin) {
    for (size_t i = 0; i < listeners->count; i++)
        if ((listeners->items[i].purpose == FOR_ADMIN) == of_admin)
            listener_remove(&listeners->items[i].address);
}
