/* A conf file, which is either taken or refused with a message. */
#include "fuzz/common.h"

void fuzz(Text input) {
    Buffer out = {0};
    Config *config = config_parse(&(ConfigSource){.file = "a/b.conf"}, input, &out);
    if (config) {
        config_print(config, &out);
        config_route(config, TEXT("a"), TEXT("/a/b"));
    }
    assert(out.size);
    config_release(config);
    buffer_free(&out);
}
