/* These lines are written directly, because building a JSON tree would cost half as much as a hit.
 */
#include "observe/log_line.h"

#include "http/target.h"

static const char *const enders[] = {"", "client", "origin"};
static const char *const versions[] = {"HTTP/1.0", "HTTP/1.1", "HTTP/2.0"};

static void add_escaped(Buffer *out, Text text, bool is_json) {
    size_t start = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.at[i];
        if (c >= ' ' && c < 0x7f && c != '"' && c != '\\')
            continue;
        buffer_add(out, (Text){text.at + start, i - start});
        buffer_format(out, is_json ? "\\u%04x" : "\\x%02X", c);
        start = i + 1;
    }
    buffer_add(out, text_after(text, start));
}

static void add_url(Buffer *out, Text url, bool is_json) {
    BUFFER_ON_STACK(shown, 512);
    target_add_without_secrets(&shown, url);
    add_escaped(out, buffer_text(&shown), is_json);
    buffer_free(&shown);
}

static void add_address(Buffer *out, const CacheRequest *request) {
    static _Thread_local struct {
        Ip ip;
        Text text;
        char storage[IP_TEXT_SIZE];
    } last;
    Ip ip = client_address(request);
    if (!last.text.size || memcmp(&ip, &last.ip, sizeof ip) != 0) {
        last.ip = ip;
        last.text = ip_print(ip, last.storage);
    }
    buffer_add(out, last.text);
}

static void add_thousandths(Buffer *out, int64_t number) {
    char digits[] = {'.', (char)('0' + number / 100 % 10), (char)('0' + number / 10 % 10),
                     (char)('0' + number % 10)};
    buffer_add(out, (Text){digits, sizeof digits});
}

static void add_time(Buffer *out, bool is_json) {
    static _Thread_local struct {
        time_t second;
        char text[32];
    } last[2];
    Time wall = clock_wall();
    time_t second = (time_t)(wall / SECOND);
    struct tm parts;
    if (second != last[is_json].second) {
        last[is_json].second = second;
        strftime(last[is_json].text, sizeof last->text, is_json ? "%FT%T" : "%d/%b/%Y:%T +0000",
                 gmtime_r(&second, &parts));
    }
    buffer_add(out, text_of(last[is_json].text));
    if (is_json)
        add_thousandths(out, wall / MILLISECOND);
}

static void add_milliseconds(Buffer *out, Text label, Time time) {
    buffer_add(out, label);
    buffer_add_number(out, time / MILLISECOND);
    add_thousandths(out, time);
}

static void add_string(Buffer *out, Text label, Text value, bool is_json) {
    buffer_add(out, label);
    add_escaped(out, value.size || is_json ? value : TEXT("-"), is_json);
}

/* nginx's number for a client that left before its answer. */
static int status_of(const Observation *observation) {
    return observation->status ? observation->status : 499;
}

static void add_json(Buffer *out, Observation *observation, Time now) {
    const Request *http = &observation->request->http;
    buffer_add(out, TEXT("{\"time\":\""));
    add_time(out, true);
    buffer_add(out, TEXT("Z\",\"client\":\""));
    add_address(out, observation->request);
    add_string(out, TEXT("\",\"method\":\""), http->method, true);
    add_string(out, TEXT("\",\"host\":\""), http->host, true);
    buffer_add(out, TEXT("\",\"target\":\""));
    add_url(out, http->target, true);
    add_string(out, TEXT("\",\"protocol\":\""), text_of(versions[http->version]), true);
    buffer_add(out, TEXT("\",\"status\":"));
    buffer_add_number(out, status_of(observation));
    buffer_add(out, TEXT(",\"bytes\":"));
    buffer_add_number(out, observation->bytes);
    add_string(out, TEXT(",\"route\":\""), observation->request->route->section.name, true);
    add_string(out, TEXT("\",\"outcome\":\""), text_of(outcome_names[observation->report.outcome]),
               true);
    add_string(out, TEXT("\",\"detail\":\""), text_of(reason_info[observation->report.reason].name),
               true);
    add_string(out, TEXT("\",\"cut_by\":\""), text_of(enders[observation->ender]), true);
    add_milliseconds(out, TEXT("\",\"wait_ms\":"), observation->waited);
    add_milliseconds(out, TEXT(",\"upstream_ms\":"), observation->upstream_time);
    add_milliseconds(out, TEXT(",\"total_ms\":"), now - http->began);
    buffer_add(out, TEXT(",\"request_id\":\""));
    request_id_add(out, observation->request, &observation->id);
    add_string(out, TEXT("\",\"user_agent\":\""), fields_get(&http->fields, FIELD_USER_AGENT),
               true);
    buffer_add(out, TEXT("\"}\n"));
}

static void add_combined(Buffer *out, Observation *observation) {
    const Request *http = &observation->request->http;
    Text referer = fields_get(&http->fields, FIELD_REFERER);
    add_address(out, observation->request);
    buffer_add(out, TEXT(" - - ["));
    add_time(out, false);
    add_string(out, TEXT("] \""), http->method, false);
    buffer_add_char(out, ' ');
    add_url(out, http->target.size ? http->target : TEXT("-"), false);
    add_string(out, TEXT(" "), text_of(versions[http->version]), false);
    buffer_add(out, TEXT("\" "));
    buffer_add_number(out, status_of(observation));
    buffer_add_char(out, ' ');
    buffer_add_number(out, observation->bytes);
    buffer_add(out, TEXT(" \""));
    add_url(out, referer.size ? referer : TEXT("-"), false);
    add_string(out, TEXT("\" \""), fields_get(&http->fields, FIELD_USER_AGENT), false);
    add_string(out, TEXT("\" outcome="), text_of(outcome_names[observation->report.outcome]),
               false);
    add_string(out, TEXT(" detail="), text_of(reason_info[observation->report.reason].name), false);
    add_string(out, TEXT(" cut_by="), text_of(enders[observation->ender]), false);
    add_milliseconds(out, TEXT(" wait_ms="), observation->waited);
    add_milliseconds(out, TEXT(" upstream_ms="), observation->upstream_time);
    buffer_add(out, TEXT(" request_id="));
    request_id_add(out, observation->request, &observation->id);
    buffer_add_char(out, '\n');
}

bool log_line_add(Buffer *out, LogFormat format, Observation *observation, Time now) {
    size_t before = out->size;
    if (format == LOG_JSON)
        add_json(out, observation, now);
    else
        add_combined(out, observation);
    if (out->failed)
        out->size = before;
    out->failed = false;
    return out->size > before;
}
