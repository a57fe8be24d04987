/* POST /tail: an endless answer, with a line of JSON for each request that passes the filter. */
#include "admin/call.h"

#include <stdlib.h>

static const Time reading_gap = 100 * MILLISECOND;

typedef struct {
    Admin *admin;
    Stream *stream;
    int number;
    Timer timer;
} Reader;

static void close_reader(void *owner) {
    Reader *reader = owner;
    tail_close(reader->admin->proxy->observatory->tail, reader->number);
    timer_cancel(&reader->timer);
    free(reader);
}

static void send_lines(Reader *reader) {
    Buffer lines = {0};
    size_t skipped = tail_read(reader->admin->proxy->observatory->tail, reader->number, &lines);
    if (skipped)
        buffer_format(&lines, "{\"skipped\":%zu}\n", skipped);
    if (lines.size && !lines.failed)
        stream_send(reader->stream, (Slice){.text = buffer_text(&lines)});
    buffer_free(&lines);
}

/* A process that has handed its listeners on waits for their connections to end. */
static void on_timer(void *owner) {
    Reader *reader = owner;
    if (!stream_is_busy(reader->stream))
        send_lines(reader);
    if (!reader->admin->loopback.is_draining) {
        timer_set(&reader->timer, reading_gap);
        return;
    }
    if (stream_is_busy(reader->stream))
        stream_abort(reader->stream);
    else
        stream_finish(reader->stream, TEXT(""));
    close_reader(reader);
}

static void on_sent(void *reader) {
}

/* With no names, it skips nothing. Returns the first that is unknown, if any. */
static Text skip_all_but(bool *skips, size_t count, Text names, const char *(*name_of)(size_t)) {
    memset(skips, names.size > 0, count);
    for (Text name; list_next_item(&names, &name);) {
        size_t i = 0;
        while (i < count && !text_like(name, text_of(name_of(i))))
            i++;
        if (i == count)
            return name;
        skips[i] = false;
    }
    return TEXT("");
}

static const char *outcome_name(size_t index) {
    return outcome_names[index];
}

static const char *reason_name(size_t index) {
    return reason_info[index].name;
}

static bool read_filter(AdminCall *call, TailFilter *filter) {
    Text path = call_text(call, "path");
    Text outcome = skip_all_but(filter->skips_outcome, OUTCOME_COUNT, call_text(call, "outcome"),
                                outcome_name);
    Text reason =
        skip_all_but(filter->skips_reason, REASON_COUNT, call_text(call, "reason"), reason_name);
    if (outcome.size || reason.size) {
        call_refuse(call, 400, "there is no %s \"%.*s\"; there are such as %s",
                    outcome.size ? "outcome" : "reason",
                    TEXT_ARGS(text_first(outcome.size ? outcome : reason, 40)),
                    outcome.size ? "hit, miss, pass and error" : "no-lifetime and credentials");
        return false;
    }
    if (path.size >= TAIL_PATH_SIZE || (path.size && path.at[0] != '/') || text_has(path, '?')) {
        call_refuse(call, 400, "path must be the start of a path, of under %d bytes",
                    TAIL_PATH_SIZE);
        return false;
    }
    memcpy(filter->path, path.at, path.size);
    return true;
}

void answer_tail(AdminCall *call) {
    static const StreamEvents events = {NULL, NULL, on_sent, close_reader};
    TailFilter filter = {0};
    Admin *admin = call->admin;
    if (!call_has_only_strings(call, "path outcome reason") || !read_filter(call, &filter))
        return;
    Reader *reader = malloc(sizeof *reader);
    int number = reader ? tail_open(admin->proxy->observatory->tail, &filter) : -1;
    if (number < 0) {
        free(reader);
        call_refuse(call, 429, "at most %d may tail at once", TAIL_READERS_MAX);
        return;
    }
    *reader = (Reader){admin, call_start_stream(call, "application/x-ndjson"), number};
    stream_attach(reader->stream, &events, reader);
    timer_init(&reader->timer, admin->loopback.loop, on_timer, reader);
    timer_set(&reader->timer, reading_gap);
}
