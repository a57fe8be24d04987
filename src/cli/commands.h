/* `corral purge` and `corral explain`, which call a running instance's admin listener. */
#pragma once

/* `arguments[0]` is the command's name. Returns the exit status. */
int command_run(int count, char **arguments);
