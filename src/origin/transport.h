/* One loop's way to the origins: its connections, deadlines and scratch space. It is used on that
 * loop's thread only, and lasts as long as the process. */
#pragma once

#include "base/table.h"
#include "origin/alarm.h"

enum { TRANSPORT_READ_SIZE = 64 * 1024 };

/* The members are for this folder. */
typedef struct Transport {
    Loop *loop;
    Alarms alarms;
    Table pools;
    struct SideCalls *side_calls; /* NULL until the first */
    char input[TRANSPORT_READ_SIZE];
} Transport;

/* Once, before any thread starts. */
bool transport_prepare(void);
Transport *transport_new(Loop *loop);
Loop *transport_loop(const Transport *transport);
