#include "base/address.h"

#include "base/buffer.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

enum { MAPPED_OFFSET = 12 };

static Ip ip_from_v4(struct in_addr v4) {
    Ip ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(ip.s6_addr + MAPPED_OFFSET, &v4, sizeof v4);
    return ip;
}

bool ip_parse(Text text, Ip *ip) {
    char string[IP_TEXT_SIZE];
    struct in_addr v4;
    if (text.size >= sizeof string)
        return false;
    snprintf(string, sizeof string, "%.*s", TEXT_ARGS(text));
    if (inet_pton(AF_INET, string, &v4) != 1)
        return inet_pton(AF_INET6, string, ip) == 1;
    *ip = ip_from_v4(v4);
    return true;
}

bool ip_is_local(Ip ip) {
    return IN6_IS_ADDR_UNSPECIFIED(&ip) || IN6_IS_ADDR_LOOPBACK(&ip) ||
           (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[MAPPED_OFFSET] == IN_LOOPBACKNET);
}

Text ip_print(Ip ip, char text[IP_TEXT_SIZE]) {
    if (IN6_IS_ADDR_UNSPECIFIED(&ip))
        return TEXT("unix");
    if (!IN6_IS_ADDR_V4MAPPED(&ip))
        return text_of(inet_ntop(AF_INET6, &ip, text, IP_TEXT_SIZE));
    /* Each request to the origin needs this, and inet_ntop goes through sprintf. */
    Buffer out = {.at = text, .room = IP_TEXT_SIZE, .on_stack = true};
    for (size_t i = MAPPED_OFFSET; i < sizeof ip.s6_addr; i++) {
        buffer_add(&out, out.size ? TEXT(".") : TEXT(""));
        buffer_add_number(&out, ip.s6_addr[i]);
    }
    return text_of(buffer_string(&out));
}

static bool is_host_name(Text host) {
    for (size_t i = 0; i < host.size; i++)
        if (!char_is_letter(host.at[i]) && !char_is_digit(host.at[i]) && host.at[i] != '.' &&
            !char_is_one_of(host.at[i], "-_~*"))
            return false;
    return true;
}

bool host_split(Text authority, Text *host, int *port) {
    Text rest = authority;
    Ip ip;
    if (text_starts(rest, TEXT("["))) {
        *host = text_after(text_cut(&rest, ']'), 1);
        if (!text_has(authority, ']') || !ip_parse(*host, &ip) || text_cut(&rest, ':').size)
            return false;
    } else {
        *host = text_cut(&rest, ':');
        if (!is_host_name(*host))
            return false;
    }
    int64_t number = 0;
    if (rest.size && (!text_to_number(rest, &number) || number > UINT16_MAX))
        return false;
    *port = (int)number;
    return true;
}

bool host_is_loopback(Text host) {
    Ip ip;
    return text_like(host, TEXT("localhost")) ||
           (ip_parse(host, &ip) && !IN6_IS_ADDR_UNSPECIFIED(&ip) && ip_is_local(ip));
}

static bool parse_unix(Text path, Address *address) {
    struct sockaddr_un *local = (struct sockaddr_un *)&address->storage;
    if (!path.size || path.size >= sizeof local->sun_path)
        return false;
    local->sun_family = AF_UNIX;
    memcpy(local->sun_path, path.at, path.size);
    address->size = sizeof *local;
    return true;
}

static void set_ip(Address *address, Ip ip, uint16_t port) {
    if (IN6_IS_ADDR_V4MAPPED(&ip)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, ip.s6_addr + MAPPED_OFFSET, sizeof v4.sin_addr);
        memcpy(&address->storage, &v4, address->size = sizeof v4);
    } else {
        struct sockaddr_in6 v6 = {
            .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = ip};
        memcpy(&address->storage, &v6, address->size = sizeof v6);
    }
}

bool address_parse(Text text, Address *address) {
    *address = (Address){0};
    if (text_starts(text, TEXT("unix:")))
        return parse_unix(text_after(text, strlen("unix:")), address);
    Text host = TEXT("localhost");
    int64_t number;
    int port = 0;
    if (text_to_number(text, &number))
        port = number <= UINT16_MAX ? (int)number : 0;
    else if (!host_split(text, &host, &port))
        return false;
    if (text_like(host, TEXT("localhost")))
        host = TEXT("127.0.0.1");
    else if (!host.size || text_equal(host, TEXT("*")))
        host = TEXT("0.0.0.0");
    Ip ip;
    if (!port || !ip_parse(host, &ip))
        return false;
    set_ip(address, ip, (uint16_t)port);
    return true;
}

Ip address_ip(const Address *address) {
    if (address->storage.ss_family == AF_INET)
        return ip_from_v4(((const struct sockaddr_in *)&address->storage)->sin_addr);
    if (address->storage.ss_family == AF_INET6)
        return ((const struct sockaddr_in6 *)&address->storage)->sin6_addr;
    return in6addr_any;
}

bool address_is_local(const Address *address) {
    Ip ip = address_ip(address);
    return address->storage.ss_family == AF_UNIX ||
           (!IN6_IS_ADDR_UNSPECIFIED(&ip) && ip_is_local(ip));
}

/* The port lies at the same place in both families. */
bool address_reaches(const Address *address, const Address *listening) {
    if (address->storage.ss_family != listening->storage.ss_family ||
        address->storage.ss_family == AF_UNIX)
        return false;
    Ip ip = address_ip(address);
    Ip bound = address_ip(listening);
    Ip any = address->storage.ss_family == AF_INET ? ip_from_v4((struct in_addr){INADDR_ANY})
                                                   : in6addr_any;
    return ((const struct sockaddr_in *)&address->storage)->sin_port ==
               ((const struct sockaddr_in *)&listening->storage)->sin_port &&
           (IN6_ARE_ADDR_EQUAL(&ip, &bound) ||
            (ip_is_local(ip) && IN6_ARE_ADDR_EQUAL(&bound, &any)));
}

bool network_parse(Text text, Network *network) {
    *network = (Network){.bits = 128};
    if (text_like(text, TEXT("unix")))
        return true;
    bool has_bits = text_has(text, '/');
    if (!ip_parse(text_cut(&text, '/'), &network->ip))
        return false;
    int skipped = IN6_IS_ADDR_V4MAPPED(&network->ip) ? MAPPED_OFFSET * 8 : 0;
    int64_t bits = 128 - skipped;
    if (has_bits && (!text_to_number(text, &bits) || bits > 128 - skipped))
        return false;
    network->bits = (int)bits + skipped;
    return true;
}

bool network_contains(const Network *network, Ip ip) {
    size_t whole = (size_t)network->bits / 8;
    int spare = network->bits % 8;
    return memcmp(network->ip.s6_addr, ip.s6_addr, whole) == 0 &&
           (!spare || (network->ip.s6_addr[whole] ^ ip.s6_addr[whole]) >> (8 - spare) == 0);
}
