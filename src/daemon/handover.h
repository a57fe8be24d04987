/* What the two sides of a handover agree on. A release that changes any of it must change the
 * variable's name, so that the handover fails and the old process goes on.
 *
 * The variable lists inherited descriptors: those of HandoverSocket in order, and then the
 * listening sockets, with an 's' before each that came from systemd. */
#pragma once

#define HANDOVER_VARIABLE "CORRAL_HANDOVER_1"

typedef enum {
    HANDOVER_STEPS,       /* packets, each starting with a HandoverStep */
    HANDOVER_CACHE,       /* a snapshot */
    HANDOVER_PURGES_DOWN, /* from the old process to the new; see relay.h */
    HANDOVER_PURGES_UP,
    HANDOVER_SOCKET_COUNT
} HandoverSocket;

typedef enum {
    STEP_LINKED = 'L', /* new: my process id follows; I hear purges now, so send the cache */
    STEP_READY = 'R',  /* new: nothing more can fail */
    STEP_FAILED = 'F', /* new: the lines that follow say why */
    STEP_GO = 'G',     /* old: accept clients; I am draining */
} HandoverStep;

enum { HANDOVER_PACKET_SIZE_MAX = 8192 };
