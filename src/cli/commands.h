/* The commands that call a running instance's admin listener: purge, explain, list, tail and
 * advise.
 */
#pragma once

/* `arguments[0]` is the command's name. Returns the exit status. */
int command_run(int count, char **arguments);
