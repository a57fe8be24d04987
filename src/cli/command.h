/* What the commands have in common: a command line that has been read, and the calls that it makes.
 * For this folder. Each command returns the exit status. */
#pragma once

#include "cli/admin_client.h"

#include <jansson.h>

typedef struct {
    Call call;    /* without a path or a body */
    json_t *body; /* what the options and arguments said */
    bool prints_json;
} Command;

/* A GET, or with a body a POST. NULL after saying what went wrong. */
json_t *command_call(const Command *command, const char *path, const json_t *body);
void command_print_json(const json_t *json);

int command_purge(const Command *command);
int command_explain(const Command *command);
int command_list(const Command *command);
int command_tail(const Command *command);
int command_advise(const Command *command);
