/* What the settings of every section are made of. See config.h for who owns them. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/digest.h"
#include "config/words.h"

typedef struct Config Config;

enum { SETTINGS_PER_SECTION = 64 };

/* Starts every section's struct. A line is 0 for a default and -1 for a flag. */
typedef struct {
    Text name;
    int line;
    int lines[SETTINGS_PER_SECTION];
    uint64_t inherited; /* a bit for each setting that came from [defaults] */
} Section;
