#include "harness/graphql.h"

#include <openssl/sha.h>

char *persisted_extension(const char *document) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char *digits = scratch(2 * sizeof digest + 1);
    REQUIRE(SHA256((const unsigned char *)document, strlen(document), digest), "no SHA-256");
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(digits + 2 * i, 3, "%02x", digest[i]);
    return format("{\"persistedQuery\":{\"version\":1,\"sha256Hash\":\"%s\"}}", digits);
}

char *body_with_text(const char *document) {
    return format("{\"query\":\"%s\"}", document);
}

char *body_with_hash(const char *document) {
    return format("{\"extensions\":%s}", persisted_extension(document));
}

char *body_with_both(const char *document) {
    return format("{\"extensions\":%s,\"query\":\"%s\"}", persisted_extension(document), document);
}

char *target_with_hash(const char *document) {
    char *target = format("/graphql?extensions=");
    for (const char *next = persisted_extension(document); *next; next++)
        target = format(char_is_one_of(*next, "{}\":,") ? "%s%%%02X" : "%s%c", target, *next);
    return target;
}
