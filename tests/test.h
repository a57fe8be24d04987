/* Check tests that list themselves. Each runs in a process and a folder of its own. */
#pragma once

#include "harness/support.h"

#include <check.h>

void runner_add(const TTest *test, int count);

/* Runs `count` times, with `which` counting from 0. */
#define TEST_EACH(name, count) \
    static void name(int which); \
    __attribute__((constructor)) static void add_##name(void) { \
        static const TTest test = {#name, name, __FILE__, __LINE__}; \
        runner_add(&test, (int)(count)); \
    } \
    static void name(int which)

#define TEST(name) TEST_EACH(name, 1)

#define assert_has(text, part) \
    do { \
        const char *whole = (text); \
        REQUIRE(strstr(whole, part), "no \"%s\" in: %.2000s", part, whole); \
    } while (0)

#define assert_lacks(text, part) \
    do { \
        const char *whole = (text); \
        REQUIRE(!strcasestr(whole, part), "\"%s\" is in: %.2000s", part, whole); \
    } while (0)

/* A whole 200 with this body. */
#define assert_body(message, expected) \
    do { \
        Message checked = (message); \
        REQUIRE(checked.status == 200 && checked.is_whole && strcmp(checked.body, expected) == 0, \
                "expected \"%.200s\", and got: %s%.200s", expected, checked.head, checked.body); \
    } while (0)

#define assert_status(message, expected) \
    do { \
        Message checked = (message); \
        REQUIRE(checked.status == (expected), "expected %d, and got: %s%.200s", expected, \
                checked.head, checked.body); \
    } while (0)

#define assert_pattern(message, bytes) \
    do { \
        Message checked = (message); \
        REQUIRE(checked.is_whole &&checked.is_pattern &&checked.size == (size_t)(bytes), \
                "the body is wrong, after %zu bytes: %s", checked.size, checked.head); \
    } while (0)

#define assert_cache_status(message, part) assert_has(header(message, "Cache-Status"), part)
#define assert_fetches(count) ck_assert_int_eq(origin_count(), count)

/* Sanitizers take memory of their own, so a bound on the product's means nothing under them. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED true
#else
#define IS_SANITIZED false
#endif
