/* The commands that make a call and print its answer. */
#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>

static json_t *call_with(Call call, const json_t *body) {
    Buffer text = {0};
    char *json = body ? json_dumps(body, 0) : NULL;
    call.json = json;
    int status = body && !json ? 0 : call_make(&call, &text);
    json_t *answer =
        call.on_line && status == 200 ? json_object() : json_loads(buffer_string(&text), 0, NULL);
    const char *error = json_string_value(json_object_get(answer, "error"));
    if (!status)
        fprintf(stderr, "cannot reach corral's admin listener at %s: %s\n", call.address.at,
                buffer_string(&text));
    else if (!answer || status / 100 != 2)
        fprintf(stderr, "%s answered %d: %s\n", call.address.at, status,
                error ? error : "it is not corral's admin listener");
    buffer_free(&text);
    free(json);
    if (status / 100 == 2)
        return answer;
    json_decref(answer);
    return NULL;
}

json_t *command_call(const Command *command, const char *path, const json_t *body) {
    Call call = command->call;
    call.path = path;
    return call_with(call, body);
}

void command_print_json(const json_t *json) {
    json_dumpf(json, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
    putchar('\n');
}

static int finish(json_t *answer) {
    int status = answer ? EXIT_SUCCESS : EXIT_FAILURE;
    json_decref(answer);
    return status;
}

int command_purge(const Command *command) {
    json_t *answer = command_call(command, "/purge", command->body);
    if (answer)
        puts(json_is_true(json_object_get(answer, "pending"))
                 ? "purged on this instance; the fleet follows when Redis returns"
                 : "purged");
    return finish(answer);
}

int command_explain(const Command *command) {
    json_t *answer = command_call(command, "/explain", command->body);
    const char *name;
    json_t *value;
    if (answer && command->prints_json) {
        command_print_json(answer);
        return finish(answer);
    }
    json_object_foreach(answer, name, value) {
        printf("%-20s", name);
        if (json_is_string(value))
            puts(json_string_value(value));
        else
            command_print_json(value);
    }
    return finish(answer);
}

/* A client's text must not reach the terminal as a control code. */
static void print_text(const json_t *string, int width) {
    for (const char *c = json_string_value(string); c && *c; c++, width--)
        putchar(*c >= ' ' && *c < 0x7f ? *c : '?');
    printf("%*s", MAX(width, 0), "");
}

static double number_at(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

static void print_entry(const json_t *entry) {
    const json_t *tags = json_object_get(entry, "tags");
    printf("%6.0f %9.0f %7.0fs %7.0fs  ", number_at(entry, "status"), number_at(entry, "bytes"),
           number_at(entry, "age_seconds"), number_at(entry, "ttl_seconds"));
    print_text(json_object_get(entry, "url"), 0);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        fputs(i ? ", " : "  tags: ", stdout);
        print_text(json_array_get(tags, i), 0);
    }
    putchar('\n');
}

int command_list(const Command *command) {
    for (bool is_first = true;; is_first = false) {
        json_t *page = command_call(command, "/list", command->body);
        const json_t *entries = json_object_get(page, "entries");
        json_t *next = json_object_get(page, "next");
        if (page && is_first && !command->prints_json)
            printf("%6s %9s %8s %8s  %s\n", "STATUS", "BYTES", "AGE", "TTL", "URL");
        for (size_t i = 0; i < json_array_size(entries); i++)
            (command->prints_json ? command_print_json : print_entry)(json_array_get(entries, i));
        if (!json_is_string(next) || json_object_set(command->body, "cursor", next) != 0)
            return finish(page);
        json_decref(page);
    }
}

static void print_request(Text line) {
    json_t *request = json_loadb(line.at, line.size, 0, NULL);
    Text time = text_of(json_string_value(json_object_get(request, "time")));
    if (number_at(request, "skipped") > 0) {
        printf("(%.0f requests were skipped)\n", number_at(request, "skipped"));
    } else {
        text_cut(&time, 'T');
        printf("%.*s %3.0f %8.1f ms  ", TEXT_ARGS(time), number_at(request, "status"),
               number_at(request, "total_ms"));
        print_text(json_object_get(request, "outcome"), 12);
        print_text(json_object_get(request, "detail"), 19);
        print_text(json_object_get(request, "method"), 0);
        putchar(' ');
        print_text(json_object_get(request, "target"), 0);
        putchar('\n');
    }
    json_decref(request);
}

static void print_line(Text line) {
    printf("%.*s\n", TEXT_ARGS(line));
}

int command_tail(const Command *command) {
    Call call = command->call;
    call.path = "/tail";
    call.on_line = command->prints_json ? print_line : print_request;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (finish(call_with(call, command->body)) == EXIT_SUCCESS)
        fputs("corral has stopped\n", stderr);
    return EXIT_FAILURE;
}
