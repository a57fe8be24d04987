/* POST /warm starts a warm-up, and GET /warm shows how far it has come. */
#include "admin/call.h"

json_t *warm_progress_json(Proxy *proxy) {
    WarmProgress progress = warmer_progress(proxy->warmer);
    return json_pack("{s:I, s:I, s:I}", "total", (json_int_t)progress.total, "done",
                     (json_int_t)progress.done, "failed", (json_int_t)progress.failed);
}

static int64_t add_urls(const Admin *admin, const json_t *urls) {
    Buffer lines = {0};
    for (size_t i = 0; i < json_array_size(urls); i++) {
        Text url = json_text(json_array_get(urls, i));
        bool is_one_line = text_trim(url).size && !text_has_control(url) && url.at[0] != '#';
        buffer_add(&lines, is_one_line ? url : TEXT("?"));
        buffer_add_char(&lines, '\n');
    }
    int64_t fault =
        lines.failed ? -1 : warmer_add(admin->proxy->warmer, admin->config, buffer_text(&lines));
    buffer_free(&lines);
    return fault;
}

void answer_warm(AdminCall *call) {
    const json_t *urls = json_object_get(call->json, "urls");
    if (call->json && (!json_array_size(urls) || json_object_size(call->json) > 1)) {
        call_refuse(call, 400, "the body must be {\"urls\": [...]}, with at least one");
        return;
    }
    int64_t fault = urls ? add_urls(call->admin, urls) : 0;
    if (fault > 0)
        call_refuse(call, 400, "urls[%lld] is not a URL that a route caches", (long long)fault - 1);
    else if (fault)
        call_refuse(call, 429, "too many URLs are waiting to be warmed");
    else
        call_send_json(call, urls ? 202 : 200, warm_progress_json(call->admin->proxy));
}
