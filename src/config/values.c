/* Values by type: from text, and back. */
#include "config/loader.h"

#include <stdlib.h>

typedef struct {
    const char *names; /* the first is the one that is printed */
    int64_t scale;
} Unit;

static const Unit durations[] = {{"d day days", DAY},
                                 {"h hr hour hours", HOUR},
                                 {"m min mins minute minutes", MINUTE},
                                 {"s sec secs second seconds", SECOND},
                                 {"ms", MILLISECOND},
                                 {"us", 1},
                                 {0}};
static const Unit sizes[] = {
    {"GB GiB G", 1 << 30}, {"MB MiB M", 1 << 20}, {"KB KiB K", 1 << 10}, {"B bytes", 1}, {0}};

/* Far beyond any use, and small enough that sums of them cannot overflow. */
static const double amount_max = 1e15;

/* Takes "1" or "1.5" off the front of `rest`. strtod alone would also take "inf" and "0x1". */
static bool take_decimal(Text *rest, double *number) {
    char digits[24] = "";
    size_t size = 0;
    while (size < rest->size && (char_is_digit(rest->at[size]) || rest->at[size] == '.'))
        size++;
    if (!size || size >= sizeof digits)
        return false;
    memcpy(digits, rest->at, size);
    char *end;
    *number = strtod(digits, &end);
    *rest = text_trim(text_after(*rest, size));
    return !*end;
}

/* A sum of terms, as in "1h 30m". */
static bool parse_amount(Text rest, const Unit *units, int64_t *amount) {
    double total = 0;
    if (text_equal(rest, TEXT("0")))
        rest = TEXT("");
    while (rest.size) {
        double number;
        if (!take_decimal(&rest, &number))
            return false;
        size_t size = 0;
        while (size < rest.size && char_is_letter(rest.at[size]))
            size++;
        const Unit *unit = units;
        while (unit->names && !text_like_any(text_first(rest, size), unit->names))
            unit++;
        if (!unit->names)
            return false;
        total += number * (double)unit->scale;
        rest = text_trim(text_after(rest, size));
    }
    *amount = (int64_t)(MIN(total, amount_max) + 0.5);
    return true;
}

static void print_amount(const Setting *setting, int64_t amount, Buffer *out) {
    if (setting->type != TYPE_SIZE && setting->type != TYPE_DURATION) {
        buffer_add_number(out, amount);
        return;
    }
    const Unit *unit = setting->type == TYPE_SIZE ? sizes : durations;
    while (amount ? amount % unit->scale : unit->scale != SECOND && unit->scale != 1)
        unit++;
    Text names = text_of(unit->names);
    buffer_add_number(out, amount / unit->scale);
    buffer_add(out, text_cut(&names, ' '));
}

static void check_range(Loader *loader, const Setting *setting, double value) {
    int64_t most = setting->most                 ? setting->most
                   : setting->type == TYPE_COUNT ? INT32_MAX
                   : setting->type == TYPE_SIZE  ? (int64_t)1 << 42
                                                 : 3650 * DAY;
    bool low = value < (double)setting->least;
    if (!low && value <= (double)most)
        return;
    BUFFER_ON_STACK(bound, 32);
    print_amount(setting, low ? setting->least : most, &bound);
    if (low && setting->least == 1)
        loader_error(loader, "%s must be more than 0", setting->name);
    else
        loader_error(loader, "%s must be at %s %s", setting->name, low ? "least" : "most",
                     buffer_string(&bound));
    buffer_free(&bound);
}

static bool parse_choice(Text value, const char *choices, int64_t *choice) {
    *choice = 0;
    for (Text rest = text_of(choices); rest.size; ++*choice)
        if (text_like(text_cut(&rest, ' '), value))
            return true;
    return false;
}

/* The parse_ functions below return what was expected, if the value is not that. */
static const char *parse_integer(const Setting *setting, Text value, int64_t *number) {
    if (setting->type == TYPE_SIZE)
        return parse_amount(value, sizes, number) ? NULL
                                                  : "a size with a unit, such as 64KB or 2GB";
    if (setting->type == TYPE_DURATION)
        return parse_amount(value, durations, number)
                   ? NULL
                   : "a duration with a unit, such as 500ms, 30s, 10m, 2h or 1d";
    return text_to_number(value, number) ? NULL : "a whole number, in digits alone";
}

static const char *parse_fraction(const Setting *setting, Text value, double *number) {
    bool read = take_decimal(&value, number);
    if (setting->type == TYPE_NUMBER)
        return read && !value.size ? NULL : "a number, such as 1.5";
    bool has_unit = text_equal(value, TEXT("%")) || (!value.size && *number == 0);
    return read && has_unit ? NULL : "a percentage, such as 10%";
}

/* A relative path starts from the conf file's folder, wherever the daemon was started. */
static Text resolve_path(Loader *loader, Text path) {
    Text file = loader->config->file;
    const char *slash = file.size ? memrchr(file.at, '/', file.size) : NULL;
    Buffer whole = {0};
    if (slash && path.at[0] != '/' && !text_equal(path, TEXT("-")))
        buffer_add(&whole, text_first(file, (size_t)(slash - file.at) + 1));
    buffer_add(&whole, path);
    return loader_take(loader, &whole);
}

static bool ends_word(const Setting *setting, Text start, Text rest) {
    if (rest.at[0] != ',')
        return setting->type != TYPE_PATHS && char_is_one_of(rest.at[0], " \t");
    /* A comma may belong to a URL, as in ?ids=1,2. */
    bool is_in_query = setting->type == TYPE_PURGES && text_has(start, '?');
    return (setting->type != TYPE_TARGETS && !is_in_query) || rest.size == 1 ||
           (is_in_query && text_ends(start, TEXT("*"))) || char_is_one_of(rest.at[1], " \t/");
}

static Text next_word(const Setting *setting, Text *rest) {
    size_t size = 0;
    while (size < rest->size &&
           !ends_word(setting, text_first(*rest, size), text_after(*rest, size)))
        size++;
    Text word = text_trim(text_first(*rest, size));
    *rest = text_after(*rest, size + 1);
    if (word.size > 1 && char_is_one_of(word.at[0], "\"'") && word.at[word.size - 1] == word.at[0])
        return (Text){word.at + 1, word.size - 2};
    return word;
}

static const char *word_fault(const Setting *setting, Text word) {
    Address address;
    if (setting->type == TYPE_NAMES && !text_is_token(word))
        return "names, separated by commas";
    if (setting->type == TYPE_ADDRESSES && !address_parse(word, &address))
        return "an address such as 127.0.0.1:8080, [::]:8080 or unix:/run/corral.sock";
    if (setting->type == TYPE_TARGETS && word.at[0] != '/' && !text_starts(word, TEXT("http")))
        return "paths such as /products/top, or whole URLs";
    return NULL;
}

static const char *parse_words(Loader *loader, const Setting *setting, Text rest, Words *words) {
    if (setting->type == TYPE_ADDRESSES && text_like(rest, TEXT("off")))
        return NULL;
    while (rest.size) {
        Text word = next_word(setting, &rest);
        const char *fault = word.size ? word_fault(setting, word) : NULL;
        if (fault)
            return fault;
        if (word.size)
            loader_add_word(loader, words,
                            setting->type == TYPE_PATHS ? resolve_path(loader, word)
                                                        : loader_copy(loader, word));
    }
    return NULL;
}

static bool looks_like_variable(Text value) {
    for (size_t i = 1; i < value.size; i++)
        if (value.at[i] != '_' && (value.at[i] < 'a' || value.at[i] > 'z'))
            return false;
    return value.size > 1 && value.at[0] == '$';
}

static const char *parse_header(Loader *loader, Text value, Words *words) {
    bool has_colon = text_has(value, ':');
    Text name = text_trim(text_cut(&value, ':'));
    if (!has_colon || !text_is_token(name))
        return "a name, a colon and a value";
    if (looks_like_variable(text_trim(value)))
        return "plain text (there are no variables like nginx's; see pass_host)";
    if (text_like_any(name, "content-length transfer-encoding connection upgrade te keep-alive"))
        return "a header that does not frame the message";
    Buffer line = {0};
    buffer_format(&line, "%.*s: %.*s", TEXT_ARGS(name), TEXT_ARGS(text_trim(value)));
    loader_add_word(loader, words, loader_take(loader, &line));
    return NULL;
}

static const char *parse_value(Loader *loader, const Setting *setting, void *place, Text value) {
    const char *fault;
    switch (setting->type) {
    case TYPE_SWITCH:
        *(bool *)place = text_like_any(value, "on true yes 1");
        return *(bool *)place || text_like_any(value, "off false no 0") ? NULL : "on or off";
    case TYPE_COUNT:
    case TYPE_SIZE:
    case TYPE_DURATION:
        if (!(fault = parse_integer(setting, value, place)))
            check_range(loader, setting, (double)*(int64_t *)place);
        return fault;
    case TYPE_CHOICE:
        return parse_choice(value, setting->choices, place) ? NULL : "one of: ";
    case TYPE_NUMBER:
    case TYPE_PERCENT:
        if (!(fault = parse_fraction(setting, value, place)))
            check_range(loader, setting, *(double *)place);
        return fault;
    case TYPE_TEXT:
        *(Text *)place = loader_copy(loader, value);
        return NULL;
    case TYPE_PATH:
        *(Text *)place = text_like(value, TEXT("off")) ? (Text){0} : resolve_path(loader, value);
        return text_like_any(value, "on true yes") ? "a file's path" : NULL;
    case TYPE_HEADER:
        return text_like(value, TEXT("off")) ? NULL : parse_header(loader, value, place);
    default:
        return parse_words(loader, setting, value, place);
    }
}

bool duration_parse(Text text, Time *duration) {
    return text.size && parse_amount(text, durations, duration);
}

void setting_parse(Loader *loader, const Setting *setting, Section *section, Text value) {
    const char *expected = parse_value(loader, setting, setting_place(setting, section), value);
    Text shown = setting->flags & IS_SECRET ? TEXT("***") : text_first(value, 80);
    if (expected)
        loader_error(loader, "%s: expected %s%s, not \"%.*s\"", setting->name, expected,
                     setting->choices ? setting->choices : "", TEXT_ARGS(shown));
}

static void print_choice(const Setting *setting, int64_t choice, Buffer *out) {
    Text rest = text_of(setting->choices);
    while (choice--)
        text_cut(&rest, ' ');
    buffer_add(out, text_cut(&rest, ' '));
}

void setting_print(const Setting *setting, const Section *section, Buffer *out) {
    const void *place = setting_place(setting, section);
    if (setting->type == TYPE_SWITCH) {
        buffer_add(out, *(const bool *)place ? TEXT("on") : TEXT("off"));
    } else if (setting->type == TYPE_CHOICE) {
        print_choice(setting, *(const int64_t *)place, out);
    } else if (setting->type < TYPE_CHOICE) {
        print_amount(setting, *(const int64_t *)place, out);
    } else if (setting->type < TYPE_TEXT) {
        buffer_format(out, setting->type == TYPE_PERCENT ? "%g%%" : "%g", *(const double *)place);
    } else if (!setting_is_list(setting)) {
        buffer_add(out, *(const Text *)place);
    } else {
        const Words *words = place;
        if (!words->count && setting->type == TYPE_ADDRESSES)
            buffer_add(out, TEXT("off"));
        for (size_t i = 0; i < words->count; i++) {
            if (i)
                buffer_add(out, setting->type == TYPE_HEADER ? TEXT("\n") : TEXT(", "));
            buffer_add(out, words->items[i]);
        }
    }
}
