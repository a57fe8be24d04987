#include "observe/observation.h"

#include "base/random.h"
#include "http/target.h"

#define OUTCOME_NAME(constant, name, meaning) name,
const char *const outcome_names[OUTCOME_COUNT] = {OUTCOMES(OUTCOME_NAME)};

enum { ID_SIZE_MAX = 128 };

void request_id_add(Buffer *out, const CacheRequest *request, uint64_t *id) {
    Text given = fields_get(&request->http.fields, FIELD_X_REQUEST_ID);
    if (given.size <= ID_SIZE_MAX && text_is_token(given)) {
        buffer_add(out, given);
        return;
    }
    if (!*id)
        *id = random_number();
    for (int shift = 60; shift >= 0; shift -= 4)
        buffer_add_char(out, "0123456789abcdef"[(*id >> shift) & 15]);
}

/* Each trusted proxy appends its own peer, so the client is the last address that is not one. */
Ip client_address(const CacheRequest *request) {
    Ip client = request->http.peer;
    if (!fields_have(&request->http.fields, FIELD_X_FORWARDED_FOR))
        return client;
    bool has_found = false;
    FIELDS_EACH (field, &request->http.fields) {
        Text rest = field->id == FIELD_X_FORWARDED_FOR ? field->value : TEXT("");
        Ip ip;
        for (Text item; list_next_item(&rest, &item);) {
            Text host = item;
            int port;
            if (!ip_parse(item, &ip) && !(host_split(item, &host, &port) && ip_parse(host, &ip)))
                continue;
            if (!has_found || !server_trusts(&request->route->config->server, ip))
                client = ip;
            has_found = true;
        }
    }
    return client;
}
