/* The quick ways of comparing, printing and hashing, beside the libraries' plain ones. */
#include "unit/fixtures.h"

#include "base/address.h"
#include "base/siphash.h"
#include "http/date.h"

#include <arpa/inet.h>
#include <endian.h>
#include <openssl/evp.h>
#include <strings.h>

TEST(text_like_ignores_the_case_of_letters_and_nothing_else) {
    for (int a = 1; a < 256; a++) {
        for (int b = 1; b < 256; b++) {
            char first[] = "Access-Control-Max-Age";
            char second[] = "access-control-MAX-AGE";
            size_t size = 1 + (size_t)random_below(sizeof first - 1);
            size_t at = (size_t)random_below((int)size);
            first[at] = (char)a;
            second[at] = (char)b;
            bool is_like = text_like((Text){first, size}, (Text){second, size});
            REQUIRE(is_like == !strncasecmp(first, second, size), "%d and %d at %zu", a, b, at);
        }
    }
}

TEST(an_ipv4_address_prints_as_the_c_library_prints_it) {
    for (int round = 0; round < 1000; round++) {
        Ip ip = {.s6_addr = {[10] = 0xff, 0xff}};
        char ours[IP_TEXT_SIZE];
        char theirs[INET_ADDRSTRLEN];
        for (size_t i = 12; i < 16; i++)
            ip.s6_addr[i] = (uint8_t)(round ? random_below(256) : 0);
        ck_assert_str_eq(ip_print(ip, ours).at,
                         inet_ntop(AF_INET, ip.s6_addr + 12, theirs, sizeof theirs));
    }
}

TEST(a_printed_date_reads_back_at_that_second_and_at_any_other) {
    for (int round = 0; round < 1000; round++) {
        Time date = random_below(2000000000) * SECOND;
        Time found = -1;
        BUFFER_ON_STACK(text, 64);
        date_print(date + random_below(1000000), &text);
        ck_assert(date_parse(buffer_text(&text), date + random_below(3) * SECOND / 2, &found));
        ck_assert_int_eq(found, date);
    }
}

TEST(siphash_agrees_with_openssl_at_every_length) {
    char bytes[300];
    for (size_t size = 0; size < sizeof bytes; size++) {
        uint64_t key[2];
        uint64_t theirs[2];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)random_below(256);
        memcpy(key, bytes + sizeof bytes - sizeof key, sizeof key);
        ck_assert(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, NULL, key, sizeof key,
                            (unsigned char *)bytes, size, (unsigned char *)theirs, sizeof theirs,
                            NULL));
        Key ours = siphash((Key){le64toh(key[0]), le64toh(key[1])}, (Text){bytes, size});
        ck_assert(key_equal(ours, (Key){le64toh(theirs[0]), le64toh(theirs[1])}));
    }
}
