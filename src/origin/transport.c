#include "origin/transport.h"

#include "origin/libcurl.h"

#include <stdlib.h>

bool transport_prepare(void) {
    return libcurl_prepare();
}

Transport *transport_new(Loop *loop) {
    Transport *transport = calloc(1, sizeof *transport);
    if (!transport || !table_init(&transport->pools)) {
        free(transport);
        return NULL;
    }
    transport->loop = loop;
    alarms_init(&transport->alarms, loop);
    return transport;
}

Loop *transport_loop(const Transport *transport) {
    return transport->loop;
}
