/* Makes libcurl send the request as it is, and nothing of its own. */
#include "origin/transfer_state.h"

#include <stdlib.h>

enum { HTTP2_HEAD_SIZE_MAX = 8 * 1024 };

static size_t add_string(Buffer *strings, Text first, Text second, Text third) {
    size_t start = strings->size;
    buffer_add(strings, first);
    buffer_add(strings, second);
    buffer_add(strings, third);
    buffer_add_char(strings, '\0');
    return start;
}

/* To libcurl, "Name:" removes a header of its own and "Name;" is one with an empty value. */
static size_t add_headers(Buffer *strings, const Outgoing *outgoing) {
    size_t count = 0;
    bool has_accept = false;
    Text rest = outgoing->block;
    for (Text name, value; block_next(&rest, &name, &value); count++) {
        add_string(strings, name, value.size ? TEXT(": ") : TEXT(";"), value);
        has_accept |= text_like(name, TEXT("accept"));
    }
    const char *extras[] = {
        has_accept ? NULL : "Accept:",
        outgoing->body_size ? "Expect:" : NULL,
        !outgoing->body_size && text_like_any(outgoing->method, "POST PUT PATCH QUERY")
            ? "Content-Length: 0"
            : NULL,
    };
    for (size_t i = 0; i < COUNT(extras); i++) {
        if (extras[i])
            add_string(strings, text_of(extras[i]), TEXT(""), TEXT(""));
        count += extras[i] != NULL;
    }
    return count;
}

/* One allocation for the list, where curl_slist_append would make two for each header. */
static struct curl_slist *link_headers(char *first, size_t count) {
    struct curl_slist *list = malloc((count + 1) * sizeof *list);
    for (size_t i = 0; list && i < count; i++) {
        list[i] = (struct curl_slist){first, i + 1 < count ? &list[i + 1] : NULL};
        first += strlen(first) + 1;
    }
    return list;
}

/* Over HTTP/2, libcurl spins on an upload that the origin holds up, and fails one that it answers
 * early. A head that is too long for either side gets no answer, which would look like an outage.
 */
static bool suits_http2(const Outgoing *outgoing) {
    return !outgoing->is_tunnel && !outgoing->body_size &&
           outgoing->block.size + outgoing->target.size <= HTTP2_HEAD_SIZE_MAX;
}

static bool set_destination(Transfer *transfer) {
    CURL *handle = transfer->handle;
    const UpstreamConfig *upstream = transfer->outgoing->upstream;
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS,
                     (long)MIN(upstream->connect_timeout / MILLISECOND, INT32_MAX));
    curl_easy_setopt(handle, CURLOPT_CONNECT_ONLY, (long)transfer->outgoing->is_tunnel);
    curl_easy_setopt(
        handle, CURLOPT_HTTP_VERSION,
        (long)(suits_http2(transfer->outgoing) ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
    /* A used handle may still trust another upstream's CA. */
    const char *ca_file =
        upstream->ca_file.size ? upstream->ca_file.at : curl_version_info(CURLVERSION_NOW)->cainfo;
    return curl_easy_setopt(handle, CURLOPT_URL, transfer->endpoint->root.at) == CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, transfer->endpoint->socket.at) ==
               CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_CAINFO, ca_file) == CURLE_OK;
}

bool transfer_set_options(Transfer *transfer) {
    CURL *handle = transfer->handle;
    const Outgoing *outgoing = transfer->outgoing;
    Buffer *strings = &transfer->strings;
    buffer_reserve(strings, outgoing->block.size + outgoing->target.size + 128);
    size_t count = add_headers(strings, outgoing);
    size_t method = add_string(strings, outgoing->method, TEXT(""), TEXT(""));
    Text base = text_starts(outgoing->target, TEXT("/")) ? transfer->endpoint->path : TEXT("");
    size_t target = add_string(strings, base, outgoing->target, TEXT(""));
    if (strings->failed || !(transfer->header_list = link_headers(strings->at, count)))
        return false;

    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, count ? transfer->header_list : NULL);
    curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    if (outgoing->body_size)
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
    if (text_equal(outgoing->method, TEXT("HEAD")))
        curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)outgoing->body_size);
    /* CURLOPT_URL would rewrite the path. */
    return curl_easy_setopt(handle, CURLOPT_REQUEST_TARGET, strings->at + target) == CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, strings->at + method) == CURLE_OK &&
           set_destination(transfer);
}
