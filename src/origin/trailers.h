/* What may pass in a trailer, in either direction. */
#pragma once

#include "http/fields.h"

/* A trailer comes after every decision, so it may hold no field that corral acts on, and none that
 * the next hop would have believed in a head (RFC 9110 6.5.1). */
static inline void trailers_add(Buffer *block, Text name, Text value) {
    FieldId id = field_id(name);
    if (id == FIELD_OTHER || id == FIELD_DIGEST)
        block_add(block, name, value);
}
