/* What the daemon needs of the operating system. For the main thread. */
#pragma once

#include "base/loop.h"

void system_raise_descriptor_limit(void);
/* Raises the descriptor limit, tunes malloc, and turns fatal signals of I/O into errors. */
void system_prepare(void);
/* The bytes of memory that the process has, not counting files on disk. */
size_t system_resident_bytes(void);
/* The CPUs that the process may run on. */
size_t system_cpu_count(void);
/* A loop on a new thread, or NULL. */
Loop *system_start_loop(const char *name);
/* Tells systemd, if it is listening. */
void system_notify(const char *state);
/* Under systemd, goes on as an orphan with a new process id. Before any thread starts. */
void system_become_systemds_child(void);
