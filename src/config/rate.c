#include "config/rate.h"

typedef struct {
    Section section;
    Time length;
} Period;

static Time parse_period(Loader *loader, Text text) {
    static const Setting setting = {.name = "the window of max_rate",
                                    .offset = offsetof(Period, length),
                                    .type = TYPE_DURATION,
                                    .least = 100 * MILLISECOND,
                                    .most = 366 * DAY};
    Period period = {0};
    BUFFER_ON_STACK(duration, 64);
    buffer_format(&duration, "%s%.*s", char_is_letter(text.at[0]) ? "1" : "", TEXT_ARGS(text));
    setting_parse(loader, &setting, &period.section, buffer_text(&duration));
    buffer_free(&duration);
    return period.length / MILLISECOND * MILLISECOND;
}

static void add_window(Loader *loader, RateWindows *windows, Text item) {
    RateWindow window = {0};
    Text period = item;
    if (!text_to_number(text_trim(text_cut(&period, '/')), &window.count) || !window.count ||
        window.count > INT32_MAX || !text_trim(period).size) {
        loader_error(loader,
                     "max_rate: expected a count from 1 and a window, such as 5/s or 100/15m, "
                     "not \"%.*s\"",
                     TEXT_ARGS(text_first(item, 80)));
        return;
    }
    window.length = parse_period(loader, text_trim(period));
    for (size_t i = 0; window.length && i < windows->count; i++)
        if (windows->windows[i].length == window.length)
            loader_error(loader, "max_rate: two windows have the same length");
    if (windows->count == RATE_WINDOWS_MAX)
        loader_error(loader, "max_rate takes up to %d windows", RATE_WINDOWS_MAX);
    else
        windows->windows[windows->count++] = window;
}

RateWindows rate_parse(Loader *loader, Text value) {
    RateWindows windows = {0};
    int errors = loader->error_count;
    if (text_like(value, TEXT("off")))
        return windows;
    while (value.size && loader->error_count == errors)
        add_window(loader, &windows, text_trim(text_cut(&value, ',')));
    return windows;
}
