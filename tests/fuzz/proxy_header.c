/* The PROXY protocol's header. Its verdict must not depend on how the bytes arrive. */
#include "fuzz/common.h"

#include "net/proxy_header.h"

void fuzz(Text input) {
    static const Text starts[] = {{"", 0}, {"PROXY TCP", 9}, {"\r\n\r\n\0\r\nQUIT\n", 12}};
    Buffer data = {0};
    buffer_add(&data, starts[input.size % COUNT(starts)]);
    buffer_add(&data, input);
    size_t size = 0;
    size_t other;
    Ip client = {0};
    ProxyHeaderResult result = proxy_header_read(buffer_text(&data), &size, &client);
    assert(result != PROXY_HEADER_INCOMPLETE || data.size < PROXY_HEADER_SIZE_MAX);
    if (result == PROXY_HEADER_READ) {
        assert(size <= data.size);
        assert(proxy_header_read((Text){data.at, size}, &other, &client) == PROXY_HEADER_READ);
        assert(proxy_header_read((Text){data.at, size - 1}, &other, &client) ==
               PROXY_HEADER_INCOMPLETE);
    }
    buffer_free(&data);
}
