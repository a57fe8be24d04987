#include "observe/sample.h"

#include "base/digest.h"

#include <stdlib.h>

struct Sample {
    int status;
    Digest body;
};

Sample *sample_new(void) {
    Sample *sample = calloc(1, sizeof *sample);
    if (sample)
        digest_start(&sample->body);
    return sample;
}

void sample_add_head(Sample *sample, int status, Text block) {
    sample->status = status;
}

void sample_add_body(Sample *sample, Text data) {
    digest_add_raw(&sample->body, data);
}

void sample_free(Sample *sample) {
    free(sample);
}
