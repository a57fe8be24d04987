#include "http/reason.h"

#define INFO(constant, name, meaning, remedy) {name, meaning, remedy},
const ReasonInfo reason_info[REASON_COUNT] = {{"", "", ""}, REASONS(INFO)};

Reason reason_named(Text name) {
    for (Reason reason = 0; reason < REASON_COUNT; reason++)
        if (text_equal(name, text_of(reason_info[reason].name)))
            return reason;
    return REASON_NONE;
}
