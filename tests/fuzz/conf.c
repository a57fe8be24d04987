/* A conf file, which is either taken or refused with a message. */
#include "fuzz/common.h"

#include "cache/invalidation.h"

static void write_to(const Config *config, Text url) {
    CacheRequest *request =
        cache_request_for_call(config, TEXT("PUT"), url, TEXT("a"), TEXT(""), TEXT(""));
    Buffer list = {0};
    if (request && request->route->upstream)
        invalidation_add_write(&list, request, 200, &(Fields){0});
    cache_request_release(request);
    buffer_free(&list);
}

void fuzz(Text input) {
    Buffer out = {0};
    Config *config = config_parse(&(ConfigSource){.file = "a/b.conf"}, input, &out);
    if (config) {
        config_print(config, &out);
        write_to(config, TEXT("/a/b%2a"));
    }
    assert(out.size);
    config_release(config);
    buffer_free(&out);
}
