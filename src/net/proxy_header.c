#include "net/proxy_header.h"

#define V1_START TEXT("PROXY ")
#define V2_START TEXT("\r\n\r\n\0\r\nQUIT\n")

enum {
    V1_SIZE_MAX = 107,
    V2_FIXED_SIZE = 16,
    V2_LOCAL = 0x20,
    V2_PROXY = 0x21,
    V2_IPV4 = 1,
    V2_IPV6 = 2,
    V2_UNIX = 3,
};

static bool is_port(Text text) {
    int64_t port;
    return text_to_number(text, &port) && port <= UINT16_MAX;
}

/* "TCP4 SOURCE DESTINATION SOURCE-PORT DESTINATION-PORT", the same with TCP6, or "UNKNOWN ...". */
static bool read_v1_line(Text line, Ip *client) {
    Text family = text_cut(&line, ' ');
    if (text_equal(family, TEXT("UNKNOWN")))
        return true;
    Text source = text_cut(&line, ' ');
    Ip destination;
    return text_equal(family, text_has(source, ':') ? TEXT("TCP6") : TEXT("TCP4")) &&
           ip_parse(text_cut(&line, ' '), &destination) && is_port(text_cut(&line, ' ')) &&
           is_port(line) && ip_parse(source, client);
}

static ProxyHeaderResult read_v1(Text data, size_t *size, Ip *client) {
    Text rest = text_first(data, V1_SIZE_MAX);
    if (!text_has(rest, '\n'))
        return rest.size < V1_SIZE_MAX ? PROXY_HEADER_INCOMPLETE : PROXY_HEADER_INVALID;
    Text line = text_cut(&rest, '\n');
    *size = line.size + 1;
    Text words = text_after(text_first(line, line.size - 1), V1_START.size);
    return text_ends(line, TEXT("\r")) && !text_has_control(words) && read_v1_line(words, client)
               ? PROXY_HEADER_READ
               : PROXY_HEADER_INVALID;
}

/* Two addresses and two ports; any extensions follow them. */
static bool read_v2_source(int family, Text addresses, Ip *client) {
    if (family != V2_IPV4 && family != V2_IPV6)
        return family <= V2_UNIX;
    size_t size = family == V2_IPV4 ? sizeof(struct in_addr) : sizeof(Ip);
    if (addresses.size < 2 * size + 4)
        return false;
    *client = (Ip){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(client->s6_addr + sizeof(Ip) - size, addresses.at, size);
    return true;
}

static ProxyHeaderResult read_v2(Text data, size_t *size, Ip *client) {
    if (data.size < V2_FIXED_SIZE)
        return PROXY_HEADER_INCOMPLETE;
    const uint8_t *fixed = (const uint8_t *)data.at + V2_START.size;
    *size = V2_FIXED_SIZE + (size_t)(fixed[2] << 8 | fixed[3]);
    if ((fixed[0] != V2_LOCAL && fixed[0] != V2_PROXY) || *size > PROXY_HEADER_SIZE_MAX)
        return PROXY_HEADER_INVALID;
    if (data.size < *size)
        return PROXY_HEADER_INCOMPLETE;
    Text addresses = text_after(text_first(data, *size), V2_FIXED_SIZE);
    return fixed[0] == V2_LOCAL || read_v2_source(fixed[1] >> 4, addresses, client)
               ? PROXY_HEADER_READ
               : PROXY_HEADER_INVALID;
}

ProxyHeaderResult proxy_header_read(Text data, size_t *size, Ip *client) {
    if (text_starts(data, V1_START))
        return read_v1(data, size, client);
    if (text_starts(data, V2_START))
        return read_v2(data, size, client);
    return text_starts(V1_START, data) || text_starts(V2_START, data) ? PROXY_HEADER_INCOMPLETE
                                                                      : PROXY_HEADER_INVALID;
}
