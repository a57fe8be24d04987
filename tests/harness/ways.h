/* Instances that reach the tests' origin by either transport. */
#pragma once

#include "harness/instance.h"

/* For TEST_EACH(name, WAYS), whose `which` then says whether it is https. */
enum { WAYS = 2 };

/* As instance_with and instance_start. Over https, `.upstream` is still written with http://. */
Instance *instance_launch_over(bool is_secure, Instance wishes);
#define instance_over_with(is_secure, ...) instance_launch_over(is_secure, (Instance){__VA_ARGS__})
#define instance_over(is_secure, text) instance_over_with(is_secure, .conf = (text))

/* A prelude under which names resolve as tests/tools/resolver.c says. */
const char *fake_resolver(void);
