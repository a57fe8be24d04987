#include "cli/admin_client.h"

#include <curl/curl.h>

typedef struct {
    const Call *call;
    CURL *handle;
    Buffer *out;
} Reception;

static size_t collect(char *bytes, size_t one, size_t size, void *context) {
    const Reception *reception = context;
    long status = 0;
    buffer_add(reception->out, (Text){bytes, size});
    curl_easy_getinfo(reception->handle, CURLINFO_RESPONSE_CODE, &status);
    Text rest = buffer_text(reception->out);
    while (reception->call->on_line && status == 200 && text_has(rest, '\n'))
        reception->call->on_line(text_cut(&rest, '\n'));
    buffer_drop(reception->out, reception->out->size - rest.size);
    return size;
}

static void set_address(CURL *handle, const Call *call) {
    Buffer url = {0};
    Text address = call->address;
    int64_t port;
    if (text_starts(address, TEXT("unix:"))) {
        buffer_add(&url, text_after(address, strlen("unix:")));
        curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, buffer_string(&url));
        buffer_clear(&url);
        address = TEXT("localhost");
    }
    /* A listener on every address is reached through loopback. */
    Text rest = address;
    bool is_any =
        text_like_any(text_cut(&rest, ':'), "0.0.0.0 *") || text_starts(address, TEXT(":"));
    if (is_any || text_to_number(address, &port))
        buffer_format(&url, "127.0.0.1:%.*s", TEXT_ARGS(is_any ? rest : address));
    else if (text_starts(address, TEXT("[::]")))
        buffer_format(&url, "[::1]%.*s", TEXT_ARGS(text_after(address, strlen("[::]"))));
    else
        buffer_add(&url, address);
    buffer_add(&url, text_of(call->path));
    curl_easy_setopt(handle, CURLOPT_URL, buffer_string(&url));
    buffer_free(&url);
}

int call_make(const Call *call, Buffer *out) {
    CURL *handle = curl_easy_init();
    if (!handle)
        return 0;
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    Reception reception = {call, handle, out};
    Buffer token = {0};
    buffer_add(&token, call->token);
    set_address(handle, call);
    if (token.size) {
        curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, buffer_string(&token));
    }
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 30L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, call->on_line ? 0L : 30L);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    if (call->json)
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, call->json);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &reception);
    CURLcode result = curl_easy_perform(handle);
    long status = 0;
    if (result == CURLE_OK || (call->on_line && result == CURLE_PARTIAL_FILE))
        curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    else
        buffer_add(out, text_of(curl_easy_strerror(result)));
    curl_easy_cleanup(handle);
    curl_slist_free_all(headers);
    buffer_free(&token);
    return (int)status;
}
