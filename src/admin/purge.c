/* POST /purge. The whole body is read before anything is purged, so a mistake purges nothing. */
#include "admin/call.h"

#include "cache/invalidation.h"
#include "fleet/submit.h"

#include <inttypes.h>

enum { NAMES_MAX = 10000 };

static bool add_tag(Buffer *list, const Config *config, Text tag, bool is_soft) {
    tag = text_trim(tag);
    purge_add(list, purge_of(PURGE_TAG, tag, is_soft));
    return tag.size && !text_has_control(tag);
}

json_t *purge_id_json(Purge purge) {
    return json_sprintf("%016" PRIx64 "%04" PRIx16 "%08" PRIx32, purge.name, purge.detail,
                        purge.hint);
}

static uint64_t take_hex(Text *rest, size_t digits) {
    char copy[17] = {0};
    memcpy(copy, rest->at, digits);
    *rest = text_after(*rest, digits);
    return strtoull(copy, NULL, 16);
}

static bool add_id(Buffer *list, const Config *config, Text id, bool is_soft) {
    if (id.size != 28 || strspn(id.at, "0123456789abcdef") != id.size)
        return false;
    Purge purge = {PURGE_URL, is_soft ? PURGE_SOFT : PURGE_HARD, take_hex(&id, 16)};
    purge.detail = (uint16_t)take_hex(&id, 4);
    purge.hint = (uint32_t)take_hex(&id, 8);
    purge_add(list, purge);
    return true;
}

static const struct {
    const char *name, *expected;
    bool (*add)(Buffer *list, const Config *config, Text name, bool is_soft);
} kinds[] = {
    {"urls", "a path such as /a?b=1, or a whole URL", invalidation_add_url},
    {"tags", "a tag", add_tag},
    {"prefixes", "the start of a path, such as /a/, or of a whole URL", invalidation_add_prefix},
    {"ids", "an id from /status or /list", add_id},
};

static bool check_members(json_t *body, Buffer *fault) {
    const char *name;
    json_t *value;
    size_t count = json_is_true(json_object_get(body, "all"));
    json_object_foreach(body, name, value) {
        bool is_switch = strcmp(name, "all") == 0 || strcmp(name, "soft") == 0;
        bool is_list = false;
        for (size_t i = 0; i < COUNT(kinds); i++)
            is_list |= strcmp(name, kinds[i].name) == 0;
        if (!is_switch && !is_list)
            buffer_format(fault,
                          "unknown member \"%.40s\"; there are urls, tags, prefixes, ids, all "
                          "and soft",
                          name);
        else if (is_switch ? !json_is_boolean(value) : !json_is_array(value))
            buffer_format(fault, "\"%s\" must be %s", name,
                          is_switch ? "true or false" : "an array of strings");
        if (fault->size)
            return false;
        count += json_array_size(value);
    }
    if (!count)
        buffer_add(fault, TEXT("there is nothing to purge; give urls, tags, prefixes or all"));
    else if (count > NAMES_MAX)
        buffer_format(fault, "one purge takes at most %d names", NAMES_MAX);
    return count && count <= NAMES_MAX;
}

bool purge_body_read(json_t *body, const Config *config, Buffer *list, Buffer *fault) {
    if (!check_members(body, fault))
        return false;
    bool is_soft = json_is_true(json_object_get(body, "soft"));
    if (json_is_true(json_object_get(body, "all")))
        purge_add(list, purge_of(PURGE_PREFIX, TEXT(""), is_soft));
    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        const json_t *names = json_object_get(body, kinds[kind].name);
        for (size_t i = 0; i < json_array_size(names); i++) {
            Text name = json_text(json_array_get(names, i));
            if (kinds[kind].add != add_tag && text_ends(name, TEXT("*")) && !text_has(name, '?')) {
                buffer_format(fault,
                              "%s[%zu]: there are no wildcards; purge a prefix, without the *",
                              kinds[kind].name, i);
                return false;
            }
            if (!kinds[kind].add(list, config, name, is_soft)) {
                buffer_format(fault, "%s[%zu] must be %s", kinds[kind].name, i,
                              kinds[kind].expected);
                return false;
            }
        }
    }
    return true;
}

static void on_purged(void *owner) {
    AdminCall *call = owner;
    size_t count = json_is_true(json_object_get(call->json, "all"));
    for (size_t i = 0; i < COUNT(kinds); i++)
        count += json_array_size(json_object_get(call->json, kinds[i].name));
    call_send_json(
        call, call->order.is_logged ? 200 : 202,
        json_pack("{s:i, s:b}", "purged", (int)count, "pending", !call->order.is_logged));
}

void answer_purge(AdminCall *call) {
    BUFFER_ON_STACK(fault, 256);
    if (!purge_body_read(call->json, call->admin->config, &call->purges, &fault)) {
        call_refuse(call, 400, "%s", buffer_string(&fault));
    } else if (call->purges.failed) {
        call_refuse(call, 503, "out of memory");
    } else {
        task_init(&call->order.done, call->admin->loopback.loop, on_purged, call);
        purge_submit(call->admin->proxy->cache, call->admin->proxy->fleet, &call->order,
                     &call->purges);
    }
    buffer_free(&fault);
}
