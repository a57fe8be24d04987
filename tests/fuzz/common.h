/* What the libFuzzer targets share. Each input is a whole message or file. */
#pragma once

#include "cache/cache.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
/* Each target defines this. */
void fuzz(Text input);

/* A config with most route options in use. */
const Config *fuzz_config(void);
/* A GET that the config caches. */
const CacheRequest *fuzz_ask(void);
/* Takes valid header lines off the front of `input`. */
void fuzz_take_fields(Text *input, Fields *fields);
