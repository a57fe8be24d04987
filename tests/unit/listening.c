/* What comes before a connection's first request: PROXY headers and TLS tickets. */
#include "test.h"

#include "net/proxy_header.h"
#include "net/tickets.h"

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define ZEROES "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define HEADER(bytes) \
    { bytes, sizeof(bytes) - 1 }

static const struct {
    Text header;
    const char *client; /* NULL if it is invalid */
} headers[] = {
    {HEADER("PROXY TCP4 192.0.2.1 192.0.2.2 65535 80\r\n"), "192.0.2.1"},
    {HEADER("PROXY TCP6 2001:db8::1 ::1 1 80\r\n"), "2001:db8::1"},
    {HEADER("PROXY UNKNOWN\r\n"), "10.0.0.1"},
    {HEADER(V2 "\x21\x11\0\x0c\xc0\0\2\1\1\1\1\1\0\1\0\1"), "192.0.2.1"},
    {HEADER(V2 "\x21\x11\0\x10\xc0\0\2\1\1\1\1\1\0\1\0\1\4\0\1\0"), "192.0.2.1"},
    {HEADER(V2 "\x21\x21\0\x24" ZEROES "\7" ZEROES "\1\0\1\0\1"), "::7"},
    {HEADER(V2 "\x20\0\0\0"), "10.0.0.1"},
    {HEADER("PROXY TCP4 2001:db8::1 ::1 1 80\r\n")},
    {HEADER("PROXY TCP4 192.0.2.1 192.0.2.2 65536 80\r\n")},
    {HEADER("PROXY TCP4 192.0.2.1 192.0.2.2 1 80\n")},
    {HEADER("PROXY TCP4 192.0.2.1\r\n")},
    {HEADER(V2 "\x21\x11\0\4\xc0\0\2\1")},
    {HEADER(V2 "\x31\x11\0\0")},
    {HEADER(V2 "\x21\x11\xff\xff")},
    {HEADER("POST / HTTP/1.1\r\n")},
};

TEST_EACH(a_proxy_header_is_read_whole_or_refused, COUNT(headers)) {
    Text header = headers[which].header;
    BUFFER_ON_STACK(data, 256);
    buffer_add(&data, header);
    buffer_add(&data, TEXT("GET / HTTP/1.1\r\n"));
    size_t size = 0;
    Ip client;
    ip_parse(TEXT("10.0.0.1"), &client);
    for (size_t part = 0; headers[which].client && part < header.size; part++)
        ck_assert_int_eq(proxy_header_read(text_first(header, part), &size, &client),
                         PROXY_HEADER_INCOMPLETE);
    ck_assert_int_eq(proxy_header_read(buffer_text(&data), &size, &client),
                     headers[which].client ? PROXY_HEADER_READ : PROXY_HEADER_INVALID);
    if (!headers[which].client)
        return;
    char printed[IP_TEXT_SIZE];
    ck_assert_str_eq(string_of(ip_print(client, printed)), headers[which].client);
    ck_assert_uint_eq(size, header.size);
}

TEST(a_ticket_key_seals_for_an_hour_and_opens_for_two_more) {
    TicketKeys keys = {.lock = PTHREAD_MUTEX_INITIALIZER};
    TicketKey first;
    TicketKey key;
    ck_assert(!ticket_key_to_open(&keys, (unsigned char[TICKET_NAME_SIZE]){0}, DAY, &key));
    ck_assert(ticket_key_to_seal(&keys, DAY, &first));
    for (Time age = 0; age < 3 * HOUR; age += 10 * MINUTE) {
        ck_assert(ticket_key_to_seal(&keys, DAY + age, &key));
        ck_assert_int_eq(memcmp(key.cipher, first.cipher, sizeof key.cipher) == 0, age < HOUR);
        ck_assert(ticket_key_to_open(&keys, first.name, DAY + age, &key));
        ck_assert_mem_eq(key.mac, first.mac, sizeof key.mac);
    }
    ck_assert(!ticket_key_to_open(&keys, first.name, DAY + 3 * HOUR, &key));
}
