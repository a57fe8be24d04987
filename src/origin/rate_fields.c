#include "origin/rate_fields.h"

#include "http/date.h"
#include "policy/freshness.h"

/* A mistaken field must not shut a route for long; after this, one request finds out. */
static const Time until_max = HOUR;
static const Time until_least = SECOND;

/* In thousandths, since some origins send fractions. */
static bool read_decimal(Text text, int64_t *thousandths) {
    int64_t whole;
    int64_t fraction = 0;
    Text rest = text_trim(text);
    if (!text_to_number(text_cut(&rest, '.'), &whole) ||
        (rest.size && !text_to_number(text_first(rest, 3), &fraction)))
        return false;
    for (size_t digits = rest.size; digits < 3; digits++)
        fraction *= 10;
    *thousandths = MIN(whole, INT64_C(4000000000000)) * 1000 + fraction;
    return true;
}

/* Seconds from now; or a date, also in seconds or milliseconds since 1970. */
static bool read_reset(Text text, Time wall, Time *delay) {
    static const Time year_2001 = 1000000000 * SECOND;
    int64_t thousandths;
    Time time;
    if (read_decimal(text, &thousandths))
        time = thousandths < year_2001 ? thousandths * MILLISECOND : thousandths;
    else if (!date_parse(text, wall, &time))
        return false;
    *delay = time < year_2001 ? time : time - wall;
    return true;
}

/* Of several limits, the one with the least left decides. */
static void consider(Text remaining, Text reset, Time wall, Allowance *strictest) {
    Allowance found = {0};
    if (!read_decimal(remaining, &found.remaining) || !read_reset(reset, wall, &found.until) ||
        found.until <= 0)
        return;
    found.remaining = MIN(found.remaining / 1000, INT32_MAX);
    if (!strictest->until || found.remaining < strictest->remaining ||
        (found.remaining == strictest->remaining && found.until > strictest->until))
        *strictest = found;
}

/* The value of `name` among parts such as "name=value". */
static Text value_among(Text parts, char separator, Text name) {
    while (parts.size) {
        Text value = text_trim(text_cut(&parts, separator));
        if (text_like(text_cut(&value, '='), name))
            return value;
    }
    return TEXT("");
}

/* `"name";r=5;t=30, ...`, or in earlier drafts `limit=10, remaining=5, reset=30`. */
static void consider_field(Text value, Time wall, Allowance *strictest) {
    consider(value_among(value, ',', TEXT("remaining")), value_among(value, ',', TEXT("reset")),
             wall, strictest);
    for (Text item; list_next_item(&value, &item);)
        consider(value_among(item, ';', TEXT("r")), value_among(item, ';', TEXT("t")), wall,
                 strictest);
}

/* Dates are by the origin's clock. Date has only whole seconds, so ours is better unless they
 * differ. */
static Time origin_clock(const Fields *fields, Time wall) {
    Time date;
    bool is_skewed = date_parse(fields_get(fields, FIELD_DATE), wall, &date) &&
                     (date > wall || date < wall - 2 * SECOND);
    return is_skewed ? date : wall;
}

bool rate_fields_read(int status, const Fields *fields, Time wall, Allowance *allowance) {
    static const char *const pairs[][2] = {
        {"RateLimit-Remaining", "RateLimit-Reset"},
        {"X-RateLimit-Remaining", "X-RateLimit-Reset"},
        {"X-RateLimit-Remaining", "X-RateLimit-Reset-After"},
        {"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"},
    };
    int64_t age = 0;
    *allowance = (Allowance){0};
    /* A cache before the origin repeats figures that no longer hold. */
    if (status != 429 && text_to_number(fields_get(fields, FIELD_AGE), &age) && age)
        return false;
    wall = origin_clock(fields, wall);
    FIELDS_EACH (field, fields)
        if (text_like(field->name, TEXT("RateLimit")))
            consider_field(field->value, wall, allowance);
    for (size_t i = 0; i < COUNT(pairs); i++)
        consider(fields_get_named(fields, text_of(pairs[i][0])),
                 fields_get_named(fields, text_of(pairs[i][1])), wall, allowance);
    Time retry_after = status == 429 ? freshness_retry_after(fields, wall) : 0;
    /* A 429 with requests still left is about some other limit, whose end is not known. */
    if (retry_after || (status == 429 && (allowance->remaining || !allowance->until)))
        *allowance = (Allowance){.until = retry_after ? retry_after : until_least};
    allowance->until = MIN(allowance->until, until_max);
    allowance->is_firm = !allowance->remaining;
    return allowance->until > 0;
}
