/* A placeholder matches more than the ids that were seen: /users/{id} takes /users/me too. A shield
 * is a route that keeps such a path as it is now. All of it is pure. */
#pragma once

#include "observe/findings.h"

/* True after adding a sentence that says why shields cannot make the finding's route safe. */
bool shields_add_obstacle(Buffer *out, const Survey *survey, const Finding *finding);
/* `is_advised` has an item for each finding. */
void shields_add(Buffer *out, const Survey *survey, const bool *is_advised);
