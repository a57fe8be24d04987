#include "wild/body.h"

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW = 15 + 16, FIRST_DATE = 1600000000 };

static const char date_form[] = "%a, %d %b %Y %H:%M:%S GMT";

/* Each line has its offset, so that no part of a body passes for another part. */
Text wild_body(const Visit *visit) {
    enum { LINE_SIZE = 100 };
    char *body = scratch(visit->mood.size + LINE_SIZE);
    for (size_t at = 0; at < visit->mood.size;)
        at += (size_t)snprintf(body + at, LINE_SIZE, "%zu: visit %d, step %d, URL %d, version %d\n",
                               at, visit->number, visit->step, visit->url, visit->version);
    return (Text){body, visit->mood.size};
}

static z_stream stream_between(Text input, char *output, size_t room) {
    return (z_stream){.next_in = (const Bytef *)input.at,
                      .avail_in = (uInt)input.size,
                      .next_out = (Bytef *)output,
                      .avail_out = (uInt)room};
}

Text wild_gzip(Text plain) {
    size_t room = plain.size + 1000;
    char *gzip = scratch(room);
    z_stream stream = stream_between(plain, gzip, room);
    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) == Z_OK &&
                deflate(&stream, Z_FINISH) == Z_STREAM_END,
            "cannot compress");
    deflateEnd(&stream);
    return (Text){gzip, stream.total_out};
}

Text wild_gunzip(Text gzip, size_t limit) {
    char *plain = scratch(limit + 1);
    z_stream stream = stream_between(gzip, plain, limit + 1);
    bool is_whole = inflateInit2(&stream, GZIP_WINDOW) == Z_OK &&
                    inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_in;
    inflateEnd(&stream);
    return (Text){plain, is_whole ? stream.total_out : 0};
}

/* Every body is longer than these, even when it is compressed. */
const char *wild_range_text(const Step *step) {
    static const char *const ranges[] = {"", "bytes=5-24", "bytes=8-", "bytes=-10"};
    return ranges[step->range];
}

Span wild_range_span(const Step *step, size_t size) {
    const Span spans[] = {{0, size}, {5, 20}, {8, size - 8}, {size - 10, 10}};
    return spans[step->range];
}

char *wild_date_of(int version) {
    enum { DATE_SIZE = 40 };
    struct tm parts;
    char *date = scratch(DATE_SIZE);
    strftime(date, DATE_SIZE, date_form, gmtime_r(&(time_t){FIRST_DATE + version}, &parts));
    return date;
}

int wild_version_at(const char *date) {
    struct tm parts = {0};
    return strptime(date, date_form, &parts) ? (int)(timegm(&parts) - FIRST_DATE) : -1;
}
