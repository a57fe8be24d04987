#include "base/log.h"

#include "base/buffer.h"

#include <stdio.h>

static void write_line(const char *level, const char *format, va_list arguments) {
    BUFFER_ON_STACK(message, 1024);
    buffer_format_list(&message, format, arguments);

    char stamp[32];
    struct tm parts;
    time_t now = (time_t)(clock_wall() / SECOND);
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &parts));

    BUFFER_ON_STACK(line, 1024);
    buffer_format(&line, "%s %s: ", stamp, level);
    for (size_t i = 0; i < message.size; i++) {
        if (text_has_control((Text){message.at + i, 1}))
            buffer_format(&line, "\\x%02x", (unsigned char)message.at[i]);
        else
            buffer_add_char(&line, message.at[i]);
    }
    buffer_add_char(&line, '\n');
    fwrite(line.at, 1, line.size, stderr);
    buffer_free(&line);
    buffer_free(&message);
}

#define DEFINE_LEVEL(level) \
    void log_##level(const char *format, ...) { \
        va_list arguments; \
        va_start(arguments, format); \
        write_line(#level, format, arguments); \
        va_end(arguments); \
    }

DEFINE_LEVEL(info)
DEFINE_LEVEL(warning)
DEFINE_LEVEL(error)

bool log_is_due(_Atomic Time *gate) {
    Time now = clock_now();
    Time opens_at = *gate;
    return now >= opens_at && atomic_compare_exchange_strong(gate, &opens_at, now + 10 * SECOND);
}
