/* Lets readers use shared objects with no lock and no reference count.
 *
 * A reader brackets its use with epoch_enter and epoch_leave, which nest and write only to the
 * thread's own cache line. A writer unlinks an object, takes a stamp, and frees the object once
 * the stamp has passed: by then every reader that could have seen it has left. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void epoch_enter(void);
void epoch_leave(void);
uint64_t epoch_stamp(void);
bool epoch_has_passed(uint64_t stamp);
