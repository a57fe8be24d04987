/* `corral advise`. Progress goes to standard error, so that the output can be appended to a conf.
 */
#include "cli/command.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int number) {
    is_interrupted = true;
}

static json_int_t number_of(const json_t *watch) {
    return json_integer_value(json_object_get(watch, "number"));
}

static bool is_under_way(const json_t *watch) {
    return text_like_any(text_of(json_string_value(json_object_get(watch, "state"))),
                         "watching thinking");
}

/* A terminal gets one line that changes, and a log a line for each tenth. */
static void show_progress(const json_t *watch, int *tenths_shown) {
    double elapsed = json_number_value(json_object_get(watch, "elapsed_seconds"));
    double duration = json_number_value(json_object_get(watch, "duration_seconds"));
    int tenths = (int)(10 * elapsed / MAX(duration, 1));
    bool is_terminal = isatty(STDERR_FILENO);
    if (is_terminal || tenths > *tenths_shown)
        fprintf(stderr, "%swatched %.0f of %.0f s; %lld requests reached the origin%s",
                is_terminal ? "\r" : "", elapsed, duration,
                json_integer_value(json_object_get(watch, "requests")),
                is_terminal && is_under_way(watch) ? "" : "\n");
    *tenths_shown = tenths;
}

static json_t *await_end(const Command *command, json_t *watch) {
    json_int_t number = number_of(watch);
    json_t *stop = json_pack("{s:b}", "stop", true);
    int tenths_shown = -1;
    /* The first Ctrl-C asks for the advice so far, and the second ends the command. */
    sigaction(SIGINT,
              &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND}, NULL);
    while (is_under_way(watch) && number_of(watch) == number) {
        json_decref(watch);
        usleep(250 * 1000);
        if ((watch = command_call(command, "/advice", is_interrupted ? stop : NULL)))
            show_progress(watch, &tenths_shown);
    }
    json_decref(stop);
    if (!watch || number_of(watch) == number)
        return watch;
    fputs("the watch was lost: corral restarted, or another watch began\n", stderr);
    json_decref(watch);
    return NULL;
}

int command_advise(const Command *command) {
    bool wants_last = json_object_get(command->body, "last") != NULL;
    if (!json_object_size(command->body))
        json_object_set_new(command->body, "for", json_string("10m"));
    json_t *watch =
        await_end(command, command_call(command, "/advice", wants_last ? NULL : command->body));
    const json_t *result = json_object_get(watch, "result");
    const char *conf = json_string_value(json_object_get(result, "conf"));
    if (conf && command->prints_json)
        command_print_json(result);
    else if (conf)
        fputs(conf, stdout);
    else if (watch)
        fputs(number_of(watch) ? "corral ran out of memory\n" : "there has been no watch yet\n",
              stderr);
    int status = conf ? EXIT_SUCCESS : EXIT_FAILURE;
    json_decref(watch);
    return status;
}
