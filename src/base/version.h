/* The Makefile reads the version from this line. */
#pragma once

#define CORRAL_VERSION "0.2.0"
