#include "base/random.h"

#include <stdlib.h>
#include <unistd.h>

static _Thread_local uint64_t state;

void random_seed(uint64_t seed) {
    state = seed * 2 + 1;
}

/* SplitMix64 (Steele, Lea and Flood, 2014). */
uint64_t random_number(void) {
    if (!state && getentropy(&state, sizeof state) != 0)
        abort();
    state += 0x9e3779b97f4a7c15U;
    uint64_t mixed = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    mixed ^= mixed >> 31;
    return mixed ? mixed : 1;
}

double random_fraction(void) {
    return (double)((random_number() >> 11) + 1) / 0x1p53;
}
