/* What an origin has shown about its connections, and so which of them are safe to use again. It
 * starts zeroed, touches no socket, and is told the time. */
#pragma once

#include "origin/response.h"

/* An origin that closes a connection, or sends more on it, sooner than this after a response does
 * so because of that response, and not because the connection was idle. */
#define SETTLING_TIME (500 * MILLISECOND)

typedef enum { TRUST_UNTRIED, TRUST_EARNED, TRUST_LOST } Trust;

typedef struct {
    Trust stays_open;                 /* when it has not said that it will close */
    Trust omits_body[OMISSION_COUNT]; /* where HTTP says that it must */
    Time idle_limit, forgotten_at;    /* after how long it last closed an idle connection */
} Habits;

typedef enum {
    KEEP_FOR_REUSE,
    KEEP_ON_TRIAL, /* only to see whether it stays quiet for SETTLING_TIME */
    KEEP_NOT,
} Keeping;

Keeping habits_decide(const Habits *habits, Omission omission);
/* How long to keep an idle connection. `stated_limit` is the origin's word, or 0. */
Time habits_idle_time(const Habits *habits, Time stated_limit, Time now);

void habits_note_reuse(Habits *habits);
void habits_note_passed_trial(Habits *habits, Omission omission);
void habits_note_stray_bytes(Habits *habits, Omission omission);
void habits_note_close(Habits *habits, Time idle_time, Time now);
