#include "fleet/scripts.h"

#include <openssl/sha.h>
#include <stdio.h>

static const unsigned char lease[] = {
#include "fleet/lease.lua.bytes"
};
static const unsigned char purge_log[] = {
#include "fleet/log.lua.bytes"
};
static const unsigned char queries[] = {
#include "fleet/queries.lua.bytes"
};
static const unsigned char quota[] = {
#include "fleet/quota.lua.bytes"
};
static const unsigned char rate[] = {
#include "fleet/rate.lua.bytes"
};

Text script_source(Script script) {
    const Text sources[SCRIPT_COUNT] = {{(const char *)lease, sizeof lease},
                                        {(const char *)purge_log, sizeof purge_log},
                                        {(const char *)queries, sizeof queries},
                                        {(const char *)quota, sizeof quota},
                                        {(const char *)rate, sizeof rate}};
    return sources[script];
}

Text script_hash(Script script) {
    static char hashes[SCRIPT_COUNT][2 * SHA_DIGEST_LENGTH + 1];
    if (!hashes[script][0]) {
        unsigned char digest[SHA_DIGEST_LENGTH];
        Text source = script_source(script);
        if (!SHA1((const unsigned char *)source.at, source.size, digest))
            return TEXT("");
        for (size_t i = 0; i < sizeof digest; i++)
            snprintf(hashes[script] + 2 * i, 3, "%02x", digest[i]);
    }
    return text_of(hashes[script]);
}
