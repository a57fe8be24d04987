#include "http/date.h"

#include "http/fields.h"

#include <stdio.h>

static const char *const days[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                   "Thursday", "Friday", "Saturday"};
static const char *const months[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

/* Case is ignored, as RFC 9111 4.2 asks. Returns the name's index, or -1. */
static int take_name(Text *rest, const char *const *names, int count, size_t longest) {
    for (int i = 0; i < count; i++) {
        Text name = text_first(text_of(names[i]), longest);
        if (text_starts_like(*rest, name)) {
            *rest = text_after(*rest, name.size);
            return i;
        }
    }
    return -1;
}

static int *digit_place(struct tm *parts, char code) {
    return code == 'd' || code == 'e' ? &parts->tm_mday
           : code == 'y'              ? &parts->tm_year
           : code == 'h'              ? &parts->tm_hour
           : code == 'm'              ? &parts->tm_min
           : code == 's'              ? &parts->tm_sec
                                      : NULL;
}

/* In a pattern, w and W are a short and a long weekday, b is a month, each of "dyhms" is one digit,
 * and e is a digit or a space. */
static bool take_part(Text *rest, char code, struct tm *parts) {
    if (code == 'w' || code == 'W')
        return take_name(rest, days, COUNT(days), code == 'w' ? 3 : SIZE_MAX) >= 0;
    if (code == 'b')
        return (parts->tm_mon = take_name(rest, months, COUNT(months), 3)) >= 0;
    if (!rest->size)
        return false;
    char c = rest->at[0];
    int *place = digit_place(parts, code);
    *rest = text_after(*rest, 1);
    if (!place)
        return char_lower(c) == char_lower(code);
    if (char_is_digit(c))
        *place = *place * 10 + (c - '0');
    return char_is_digit(c) || (code == 'e' && c == ' ');
}

static bool match(Text text, const char *pattern, struct tm *parts) {
    *parts = (struct tm){0};
    for (; *pattern; pattern++)
        if (!take_part(&text, *pattern, parts))
            return false;
    return !text.size;
}

static struct tm parts_of(Time date) {
    time_t seconds = (time_t)(date / SECOND);
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    return parts;
}

static bool parse(Text text, Time wall, Time *date) {
    struct tm parts;
    if (match(text, "w, dd b yyyy hh:mm:ss GMT", &parts) ||
        match(text, "w b ed hh:mm:ss yyyy", &parts)) {
        parts.tm_year -= 1900;
    } else if (match(text, "W, dd-b-yy hh:mm:ss GMT", &parts)) {
        int latest = parts_of(wall).tm_year + 50;
        parts.tm_year += (latest - parts.tm_year) / 100 * 100;
    } else {
        return false;
    }
    if (parts.tm_hour > 23 || parts.tm_min > 59 || parts.tm_sec > 60)
        return false;
    parts.tm_sec = MIN(parts.tm_sec, 59);
    int day = parts.tm_mday;
    *date = timegm(&parts) * SECOND;
    /* timegm carries 30 February into March. */
    return parts.tm_mday == day;
}

/* Nearly every date that is read or written is the present second. */
static Text print(Time date) {
    static _Thread_local struct {
        Time second;
        size_t size;
        char text[80];
    } last;
    if (!last.size || last.second != date / SECOND) {
        struct tm parts = parts_of(date);
        last.second = date / SECOND;
        last.size =
            (size_t)snprintf(last.text, sizeof last.text, "%.3s, %02d %s %04d %02d:%02d:%02d GMT",
                             days[parts.tm_wday], parts.tm_mday, months[parts.tm_mon],
                             parts.tm_year + 1900, parts.tm_hour, parts.tm_min, parts.tm_sec);
    }
    return (Text){last.text, last.size};
}

bool date_parse(Text text, Time wall, Time *date) {
    if (!text_equal(text, print(wall)))
        return parse(text, wall, date);
    *date = wall / SECOND * SECOND;
    return true;
}

void date_print(Time date, Buffer *out) {
    buffer_add(out, print(date));
}

void block_add_date(Buffer *block, Time date) {
    buffer_add(block, TEXT("Date: "));
    date_print(date, block);
    buffer_add(block, TEXT("\r\n"));
}
