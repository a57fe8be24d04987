#include "auth/download.h"

#include "base/version.h"
#include "http/fields.h"
#include "origin/side_calls.h"

#include <stdlib.h>

enum { CA_KEPT_SECONDS = 60 };

struct Download {
    Completion completion;
    Transport *transport;
    CURL *handle;
    struct curl_slist *headers;
    DownloadDone done;
    void *owner;
    size_t head_size, body_max;
    Buffer body;
    char error[CURL_ERROR_SIZE];
};

static size_t on_header(char *line, size_t one, size_t size, void *context) {
    Download *download = context;
    download->head_size += size;
    return download->head_size <= HEAD_SIZE_MAX ? size : 0;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    Download *download = context;
    Buffer *body = &download->body;
    buffer_add(body, text_first((Text){bytes, size}, download->body_max + 1 - body->size));
    return body->failed || body->size > download->body_max ? 0 : size;
}

static void on_done(void *owner, CURLcode code) {
    Download *download = owner;
    Buffer block = {0};
    long status = 0;
    if (code == CURLE_OK || download->body.size > download->body_max)
        curl_easy_getinfo(download->handle, CURLINFO_RESPONSE_CODE, &status);
    for (struct curl_header *field = NULL;
         status && (field = curl_easy_nextheader(download->handle, CURLH_HEADER, -1, field));)
        block_add(&block, text_of(field->name), text_of(field->value));
    DownloadResult result = {block.failed ? 0 : (int)status,
                             block.failed       ? "out of memory"
                             : *download->error ? download->error
                                                : curl_easy_strerror(code),
                             buffer_text(&block), buffer_text(&download->body)};
    download->done(download->owner, &result);
    buffer_free(&block);
    download_cancel(download);
}

/* To libcurl, "Name;" is a header with an empty value. */
static bool add_headers(Download *download, Text rest) {
    for (Text name, value; block_next(&rest, &name, &value);) {
        Buffer line = {0};
        buffer_format(&line, "%.*s%s%.*s", TEXT_ARGS(name), value.size ? ": " : ";",
                      TEXT_ARGS(value));
        const char *string = buffer_string(&line);
        struct curl_slist *longer =
            line.failed ? NULL : curl_slist_append(download->headers, string);
        buffer_free(&line);
        if (!longer)
            return false;
        download->headers = longer;
    }
    return true;
}

static bool set_options(Download *download, const DownloadOrder *order) {
    CURL *handle = download->handle;
    curl_easy_setopt(handle, CURLOPT_PRIVATE, &download->completion);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, download->error);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, download);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, download->headers);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)MAX(1, order->timeout / MILLISECOND));
    curl_easy_setopt(handle, CURLOPT_CA_CACHE_TIMEOUT, (long)CA_KEPT_SECONDS);
    return curl_easy_setopt(handle, CURLOPT_URL, order->url) == CURLE_OK &&
           curl_easy_setopt(handle, CURLOPT_USERAGENT, "corral/" CORRAL_VERSION) == CURLE_OK &&
           (!order->ca_file ||
            curl_easy_setopt(handle, CURLOPT_CAINFO, order->ca_file) == CURLE_OK);
}

Download *download_start(Transport *transport, const DownloadOrder *order, DownloadDone done,
                         void *owner) {
    Download *download = malloc(sizeof *download);
    if (!download)
        return NULL;
    *download = (Download){.completion = {.on_done = on_done, .owner = download},
                           .transport = transport,
                           .handle = transport_take_handle(transport),
                           .done = done,
                           .owner = owner,
                           .body_max = order->body_max};
    if (download->handle && add_headers(download, order->block) && set_options(download, order) &&
        transport_run(transport, download->handle))
        return download;
    download_cancel(download);
    return NULL;
}

void download_cancel(Download *download) {
    if (!download)
        return;
    if (download->handle)
        transport_return_handle(download->transport, download->handle);
    curl_slist_free_all(download->headers);
    buffer_free(&download->body);
    free(download);
}
