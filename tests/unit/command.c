#include "test.h"

#include "fleet/command.h"
#include "harness/support.h"

TEST(hex_is_spelt_as_printf_spells_it) {
    static const uint64_t numbers[] = {0, 9, 10, UINT64_C(0x0123456789abcdef), UINT64_MAX};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        BUFFER_ON_STACK(digits, 32);
        hex_add(&digits, numbers[i]);
        ck_assert_str_eq(buffer_string(&digits), format(HEX_FORMAT, HEX(numbers[i])));
    }
}

TEST(a_command_is_its_own_words_and_then_its_lists) {
    Command command = {0};
    Buffer out = {0};
    command_add_words(&command, "ECHO 0123456789");
    word_list_add(&command.more[0], TEXT(""));
    word_list_add_number(&command.more[1], -5);
    ck_assert(command_encode(&command, &out));
    ck_assert_str_eq(buffer_string(&out),
                     "*4\r\n$4\r\nECHO\r\n$10\r\n0123456789\r\n$0\r\n\r\n$2\r\n-5\r\n");
    command.more[1].encoded.failed = true;
    ck_assert(!command_encode(&command, &out));
    command_free(&command);
    buffer_free(&out);
}
