#include "net/http2_head.h"

enum { KEPT_ROOM = 4096 };

bool header_list_add(HeaderList *list, Text name, Text value) {
    list->size += name.size + value.size + 4;
    if (list->size > HEAD_SIZE_MAX && !text_equal(name, TEXT(":path")))
        return list->size <= 16 * (size_t)HEAD_SIZE_MAX;
    if (text_equal(name, TEXT("cookie"))) {
        /* RFC 9113 8.2.3: the crumbs of a cookie go on as one line. */
        buffer_add(&list->cookie, list->cookie.size ? TEXT("; ") : TEXT(""));
        buffer_add(&list->cookie, value);
    } else if (!text_starts(name, TEXT(":"))) {
        block_add(&list->block, name, value);
    } else if (text_equal(name, TEXT(":method"))) {
        buffer_add(&list->method, value);
    } else if (text_equal(name, TEXT(":path"))) {
        buffer_add_ascii(&list->target, value);
    } else if (text_equal(name, TEXT(":authority"))) {
        buffer_add(&list->authority, value);
    }
    return true;
}

static int find_fault(const HeaderList *list, bool fits, Request *request) {
    const Fields *fields = &request->fields;
    if (list->block.failed || list->method.failed || list->target.failed ||
        list->authority.failed || list->cookie.failed)
        return 503;
    if (request->target.size <= TARGET_SIZE_MAX && (!fits || list->size > HEAD_SIZE_MAX))
        return 431;
    Text host = fields_get(fields, FIELD_HOST);
    if (!request->host.size)
        request->host = host;
    /* HTTP/2 allows any method, but an origin may read "post" as a write that we took for none. */
    for (size_t i = 0; i < request->method.size; i++)
        if (request->method.at[i] >= 'a')
            return 400;
    if (fields_count(fields, FIELD_HOST) > 1 || (host.size && !text_like(host, request->host)) ||
        !text_is_token(request->method))
        return 400;
    return request_check(request);
}

void header_list_read(HeaderList *list, bool has_body, Request *request) {
    Fields *fields = &request->fields;
    request->method = buffer_text(&list->method);
    request->target = buffer_text(&list->target);
    request->host = buffer_text(&list->authority);
    request->version = HTTP_2;
    bool fits =
        fields_add_block(fields, buffer_text(&list->block)) &&
        (!list->cookie.size || fields_add(fields, TEXT("cookie"), buffer_text(&list->cookie)));
    /* nghttp2 holds the body to this length. */
    if (has_body && !text_to_number(fields_get(fields, FIELD_CONTENT_LENGTH), &request->body_size))
        request->body_size = LENGTH_UNKNOWN;
    request->fault = find_fault(list, fits, request);
}

static void for_each_buffer(HeaderList *list, void (*action)(Buffer *)) {
    Buffer *buffers[] = {&list->block, &list->method, &list->target, &list->authority,
                         &list->cookie};
    for (size_t i = 0; i < COUNT(buffers); i++)
        action(buffers[i]);
    list->size = 0;
}

void header_list_clear(HeaderList *list) {
    for_each_buffer(list, list->size > KEPT_ROOM ? buffer_free : buffer_clear);
}

void header_list_free(HeaderList *list) {
    for_each_buffer(list, buffer_free);
}

/* nghttp2 copies both, and puts the name in lower case. */
nghttp2_nv pair_of(Text name, Text value) {
    return (nghttp2_nv){(uint8_t *)name.at, (uint8_t *)value.at, name.size, value.size,
                        NGHTTP2_NV_FLAG_NONE};
}

size_t pairs_add_block(nghttp2_nv pairs[PAIRS_MAX], size_t count, Text block) {
    for (Text name, value; count < PAIRS_MAX && block_next(&block, &name, &value); count++) {
        pairs[count] = pair_of(name, value);
        /* Its ttl keeps changing, and would push everything else out of HPACK's table. */
        if (text_equal(name, TEXT("Cache-Status")))
            pairs[count].flags = NGHTTP2_NV_FLAG_NO_INDEX;
    }
    return count;
}
