#include "observe/observation.h"

#include "base/random.h"

#define OUTCOME_NAME(constant, name, meaning) name,
const char *const outcome_names[OUTCOME_COUNT] = {OUTCOMES(OUTCOME_NAME)};

enum { ID_SIZE_MAX = 128 };

void request_id_add(Buffer *out, const CacheRequest *request, uint64_t *id) {
    Text given = fields_get(&request->http.fields, FIELD_X_REQUEST_ID);
    if (given.size <= ID_SIZE_MAX && text_is_token(given)) {
        buffer_add(out, given);
        return;
    }
    if (!*id)
        *id = random_number();
    for (int shift = 60; shift >= 0; shift -= 4)
        buffer_add_char(out, "0123456789abcdef"[(*id >> shift) & 15]);
}
