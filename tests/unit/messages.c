/* Parsing heads, and choosing ranges and codings. */
#include "unit/fixtures.h"

#include "encoding/coding.h"
#include "http/conditional.h"
#include "net/parser.h"

static ParseResult parse(const char *text, size_t size, Head *head) {
    Parser parser;
    *head = (Head){.request.fields = fields_of("")};
    return parser_read_head(&parser, (Text){text, size}, head);
}

TEST(any_valid_head_reads_back_and_no_part_of_one_is_whole) {
    static const char *const name_parts[] = {"a", "B", "-", "_", "7", "!"};
    static const char *const value_parts[] = {"a", " b", "\t\"", ",", ":", "\xe9"};
    for (int round = 0; round < 500; round++) {
        const char *names[8];
        const char *values[8];
        const char *text = "GET /a?b HTTP/1.1\r\nHost: a\r\n";
        int count = random_below(9);
        for (int i = 0; i < count; i++) {
            names[i] = format("X%s", random_text(name_parts, COUNT(name_parts), 5));
            values[i] =
                string_of(text_trim(text_of(random_text(value_parts, COUNT(value_parts), 5))));
            text = format("%s%s:%s%s%s\r\n", text, names[i], repeated(" ", (size_t)random_below(3)),
                          values[i], repeated("\t", (size_t)random_below(2)));
        }
        size_t size = strlen(text) + 2;
        text = format("%s\r\nGET /next", text);
        Head head;
        ck_assert_int_eq(parse(text, (size_t)random_below((int)size), &head), PARSE_INCOMPLETE);
        ck_assert_int_eq(parse(text, strlen(text), &head), PARSE_DONE);
        ck_assert(head.size == size && head.request.fields.count == (size_t)count + 1);
        for (int i = 0; i < count; i++) {
            assert_text(head.request.fields.items[i + 1].name, names[i]);
            assert_text(head.request.fields.items[i + 1].value, values[i]);
        }
    }
}

TEST(a_stray_control_character_never_gives_a_request) {
    const char *clean = "POST /a HTTP/1.1\r\nHost: a\r\nX: 1\r\nY:\r\nContent-Length: 0\r\n\r\n";
    for (size_t at = 1; at < strlen(clean) - 1; at++) {
        for (size_t i = 0; i < 4; i++) {
            char *text = format("%.*s?%s", (int)at, clean, clean + at);
            Head head;
            text[at] = "\r\n\0\v"[i];
            ck_assert_msg(parse(text, strlen(clean) + 1, &head) != PARSE_DONE, "%d at %zu",
                          text[at], at);
        }
    }
}

static Selection select_range(const char *range, int64_t length) {
    Request request = {.method = TEXT("GET"), .fields = fields_of(format("Range: %s\r\n", range))};
    return conditional_select(&request, &(Representation){.status = 200, .length = length});
}

TEST(any_range_selects_exactly_its_bytes) {
    for (int round = 0; round < 3000; round++) {
        int length = 1 + random_below(20);
        int first = random_below(25);
        int last = first + random_below(25);
        int form = random_below(3);
        Selection selection = select_range(format(form == 0   ? "bytes=%d-%d"
                                                  : form == 1 ? "bytes=%d-"
                                                              : "bytes=-%d",
                                                  first, last),
                                           length);
        int count = 0;
        for (int i = 0; i < length; i++) {
            bool is_wanted =
                form == 2 ? i >= length - first : i >= first && (form == 1 || i <= last);
            ck_assert(is_wanted == (i >= selection.from && i < selection.from + selection.size));
            count += is_wanted;
        }
        ck_assert(selection.size == count && selection.status == (count ? 206 : 416));
    }
}

TEST(a_range_that_cannot_be_read_gets_the_whole_body) {
    Text ranges = TEXT("bytes=5-1 bytes=a- bytes=- items=0-1 bytes=0-1,3-4 bytes");
    while (ranges.size)
        ck_assert_int_eq(select_range(string_of(text_cut(&ranges, ' ')), 10).status, 200);
    ck_assert_int_eq(select_range("bytes=1-99999999999999999999", 10).size, 9);
}

static bool accepts_gzip(const char *value) {
    Fields fields = fields_of(format("Accept-Encoding: %s\r\n", value));
    return coding_accepts_gzip(&fields);
}

TEST(gzip_is_accepted_only_where_it_is_offered) {
    ck_assert(accepts_gzip("br, GZIP;q=0.1") && accepts_gzip("*"));
    ck_assert(!accepts_gzip("") && !accepts_gzip("br") && !accepts_gzip("*, gzip; q=0.0"));
}

TEST(decompression_stops_at_its_limit_and_at_damage) {
    Blob *gzip = coding_compress(text_of(repeated("a", 100000)));
    Text bytes = blob_slice(gzip).text;
    Blob *plain = coding_decompress(bytes, 100000);
    ck_assert(plain && plain->size == 100000);
    ck_assert(!coding_decompress(bytes, 99999));
    ck_assert(!coding_decompress(text_first(bytes, bytes.size - 1), 100000));
    blob_release(gzip);
    blob_release(plain);
}
