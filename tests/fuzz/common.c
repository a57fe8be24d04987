#include "fuzz/common.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz((Text){(const char *)bytes, size});
    return 0;
}

const Config *fuzz_config(void) {
    static const Config *config;
    Buffer errors = {0};
    if (!config)
        config = config_parse(
            &(ConfigSource){0},
            TEXT("[server]\ntrusted_proxies = unix\n[upstream a]\nurl = http://a/base\n"
                 "[route /]\nttl = 1m\nheuristic = on\nmethods = GET, POST\n"
                 "[route /a/]\nsort_query = on\ndrop_query = u*\nstrip_prefix = on\n"
                 "key_headers = X-A\nkey_cookies = a\ndrop_cookies = b\n"
                 "[route h/]\npass_host = on\nkeep_query = a"),
            &errors);
    return config;
}

const CacheRequest *fuzz_ask(void) {
    static const CacheRequest *request;
    if (!request)
        request = cache_request_for_url(fuzz_config(), TEXT("/b/c"), TEXT("a"),
                                        TEXT("Accept-Language: en\r\n"));
    return request;
}

void fuzz_take_fields(Text *input, Fields *fields) {
    while (input->size) {
        Text value = text_next_line(input);
        Text name = text_cut(&value, ':');
        if (!text_is_token(name) || text_has_control(value) ||
            !fields_add(fields, name, text_trim(value)))
            return;
    }
}
