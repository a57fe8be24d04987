/* Quick random numbers, from a generator that each thread seeds from the kernel. Not for secrets.
 */
#pragma once

#include <stdint.h>

/* Never zero, so zero can mean "none" wherever one serves as an identity. */
uint64_t random_number(void);
/* In (0, 1]. */
double random_fraction(void);
/* Makes this thread's numbers repeatable. */
void random_seed(uint64_t seed);
