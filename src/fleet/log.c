#include "fleet/log.h"

#include "base/random.h"

void log_command_start(const Log *log, Command *command, const char *action) {
    static const char *const keys[] = {"state", "purges", "groups", "members", "archive", "roster"};
    command_start_script(command, SCRIPT_LOG, COUNT(keys));
    for (size_t i = 0; i < COUNT(keys); i++) {
        buffer_add(&command->text, log->key);
        buffer_add_char(&command->text, ':');
        command_add(command, text_of(keys[i]));
    }
    command_add(command, text_of(action));
    command_add_hex(command, random_number());
    command_add_announcement(command, log->redis, log->key);
}
