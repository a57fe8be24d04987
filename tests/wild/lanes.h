/* The clients. Each lane is a thread that takes its steps in order, and adds them to the trace. */
#pragma once

#include "harness/instance.h"

/* Takes all the steps, and then waits for every change to arrive everywhere. Returns false if that
 * has not ended in far more time than it needs; the threads are then left running. */
bool wild_run_lanes(Instance **fleet);
