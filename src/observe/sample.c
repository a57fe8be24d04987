#include "observe/sample.h"

#include "observe/crc.h"

#include <stdlib.h>

Sample *sample_new(void) {
    return calloc(1, sizeof(Sample));
}

void sample_add_head(Sample *sample, int status, Text block) {
    Text rest = block;
    sample->status = status;
    for (Text name, value; block_next(&rest, &name, &value);) {
        if (text_like(name, TEXT("content-encoding")))
            sample->is_gzip = text_like_any(value, "gzip x-gzip");
        /* Ours is the last. */
        if (text_like(name, TEXT("cache-status")))
            sample->is_hit = text_starts(value, TEXT("corral; hit"));
    }
    if (!sample->is_hit)
        buffer_add(&sample->block, block);
}

/* gzip ends with the CRC-32 and size of what it holds, so nothing needs to be inflated. */
void sample_add_body(Sample *sample, Text data) {
    size_t kept = MIN(data.size, sizeof sample->ending);
    sample->size += (int64_t)data.size;
    if (!data.size || sample->is_hit)
        return;
    if (sample->is_gzip) {
        memmove(sample->ending, sample->ending + kept, sizeof sample->ending - kept);
        memcpy(sample->ending + sizeof sample->ending - kept, data.at + data.size - kept, kept);
    } else {
        sample->checksum = crc_extend(sample->checksum, data);
    }
}

uint64_t sample_fingerprint(const Sample *sample) {
    Text ending = {(const char *)sample->ending, sizeof sample->ending};
    return sample->is_gzip ? text_take_binary(&ending, ending.size)
                           : sample->checksum | (uint64_t)sample->size << 32;
}

void sample_free(Sample *sample) {
    if (!sample)
        return;
    buffer_free(&sample->block);
    cache_request_release(sample->request);
    free(sample);
}
