#include "origin/outgoing.h"

#include "origin/trailers.h"

bool outgoing_is_for_proxy(const Outgoing *outgoing, const Endpoint *endpoint) {
    return outgoing->upstream->proxy.size && !endpoint->is_secure && !outgoing->is_tunnel;
}

static void add_request_line(Buffer *out, const Outgoing *outgoing, const Endpoint *endpoint) {
    bool is_for_proxy = outgoing_is_for_proxy(outgoing, endpoint);
    bool has_path = text_starts(outgoing->target, TEXT("/"));
    buffer_add(out, outgoing->method);
    buffer_add_char(out, ' ');
    if (is_for_proxy)
        buffer_add(out, endpoint->root);
    if (has_path)
        buffer_add(out, endpoint->path);
    /* RFC 9112 3.2.4: to a proxy, "OPTIONS *" is written with no path. */
    if (has_path || !is_for_proxy)
        buffer_add(out, outgoing->target);
    buffer_add(out, TEXT(" HTTP/1.1\r\n"));
    if (is_for_proxy)
        buffer_add(out, outgoing->upstream->proxy_field);
}

static Text find_host_line(Text block) {
    while (block.size) {
        Text line = text_cut(&block, '\n');
        if (line.size > 4 && line.at[4] == ':' && text_starts_like(line, TEXT("host")))
            return (Text){line.at, line.size + 1};
    }
    return TEXT("");
}

/* Host goes first, and an empty value has no space before it. */
static void add_fields(Buffer *out, Text block, const Endpoint *endpoint) {
    Text host = find_host_line(block);
    if (host.size)
        buffer_add(out, host);
    else
        block_add(out, TEXT("Host"), endpoint->host_field);
    while (block.size) {
        Text line = text_cut(&block, '\n');
        if (line.at == host.at)
            continue;
        line.size -= text_ends(line, TEXT(": \r")) ? 2 : text_ends(line, TEXT("\r"));
        buffer_add(out, line);
        buffer_add(out, TEXT("\r\n"));
    }
}

void outgoing_add_head(Buffer *out, const Outgoing *outgoing, const Endpoint *endpoint) {
    add_request_line(out, outgoing, endpoint);
    add_fields(out, outgoing->block, endpoint);
    if (outgoing->is_tunnel)
        buffer_add(out, TEXT("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    else if (outgoing->body_size == LENGTH_UNKNOWN)
        buffer_add(out, TEXT("Transfer-Encoding: chunked\r\n"));
    else if (outgoing->body_size || (!text_equal(outgoing->method, TEXT("GET")) &&
                                     text_like_any(outgoing->method, "POST PUT PATCH QUERY")))
        block_add_number(out, TEXT("Content-Length"), outgoing->body_size);
    buffer_add(out, TEXT("\r\n"));
}

void outgoing_add_last_chunk(Buffer *out, const Upload *upload) {
    buffer_add(out, TEXT("0\r\n"));
    for (Text rest = buffer_text(&upload->trailers), name, value; block_next(&rest, &name, &value);)
        trailers_add(out, name, value);
    buffer_add(out, TEXT("\r\n"));
}
