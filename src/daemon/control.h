/* `corral reload PID` and `corral upgrade PID`: SIGHUP and SIGUSR2 with an answer. They go over an
 * abstract unix socket that is named after the process, and that only its user and root may use. */
#pragma once

#include "base/buffer.h"
#include "base/loop.h"

typedef enum { ORDER_RELOAD, ORDER_UPGRADE } ControlOrder;

/* For the main thread. Set the first two, and zero the rest. */
typedef struct {
    /* `caller` must get one control_answer. */
    void (*on_order)(void *owner, ControlOrder order, int caller);
    void *owner;
    struct event event;
} Control;

enum { NO_CALLER = -1 };

/* A failure is only logged, since the signals still work. */
void control_start(Control *control, Loop *loop);
/* The command prints `lines`. It accepts NO_CALLER. */
void control_answer(int caller, bool is_done, Text lines);

/* The commands. `arguments[0]` is the name of one. Returns the exit status. */
int control_run(int count, char **arguments);
