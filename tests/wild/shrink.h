#pragma once

#include "wild/episode.h"

/* Looks for a smaller plan with the same kind of flaw, for up to `time`. Returns the story of the
 * smallest, which is `story` if there is none. */
const char *wild_shrink(Plan plan, Flaw flaw, const char *story, Time time);
