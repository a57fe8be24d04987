/* What the last fetch of a key taught us, when it left nothing to store. Notes are short-lived,
 * and live in a table of fixed size where one may push out another. Any thread may use it. */
#pragma once

#include "base/clock.h"
#include "base/digest.h"
#include "http/reason.h"

/* These are in Redis too: add to them, but never renumber. */
typedef enum {
    NOTE_NONE,
    NOTE_TRIED,   /* it failed once; the next fetch is the last try */
    NOTE_PASS,    /* answers are not shared, so nobody should queue */
    NOTE_RESTING, /* it failed for good; nobody should fetch yet */
    NOTE_ALONE,   /* Redis cannot carry the answer; each instance fetches for itself */
} NoteKind;

typedef struct {
    NoteKind kind;
    Reason reason;
    int status;
    Time until;
} Note;

typedef struct Notes Notes;

Notes *notes_new(void);
void notes_free(Notes *notes);
/* Requests with credentials have notes of their own, so that they never stop others from sharing.
 */
void notes_set(Notes *notes, Key key, bool is_personal, Note note);
/* A note that has run out has no kind, but keeps its reason. */
Note notes_get(Notes *notes, Key key, bool is_personal, Time now);
