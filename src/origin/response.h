/* Reads one HTTP/1 response from bytes that come in any pieces. It touches no socket and no clock.
 *
 * What is sloppy but clear is accepted: a bare LF, a folded line, a space before a colon, no reason
 * phrase. What two programs might frame differently is refused. llhttp cannot do this job, since it
 * is built strict for requests, and its version 8 has no switch for a bare LF. */
#pragma once

#include "http/message.h"

typedef enum {
    RESPONSE_IN_HEAD,
    RESPONSE_IN_SIZED_BODY,
    RESPONSE_IN_OPEN_BODY, /* which ends with the connection */
    RESPONSE_AT_CHUNK_SIZE,
    RESPONSE_IN_CHUNK,
    RESPONSE_AT_CHUNK_END,
    RESPONSE_IN_TRAILERS,
    RESPONSE_ENDED,
    RESPONSE_BROKEN,
} ResponseState;

/* Why a head that speaks of a body has none after it. */
typedef enum { OMISSION_NONE, OMISSION_FOR_HEAD, OMISSION_FOR_304, OMISSION_COUNT } Omission;

typedef struct {
    /* Set these, and zero the rest. */
    bool is_for_head, may_upgrade;

    /* For the owner to read. */
    ResponseState state;
    int status; /* 0 until a whole head has come */
    Omission omission;
    int64_t length;    /* or LENGTH_UNKNOWN; for HEAD, what a GET would get */
    bool keeps_alive;  /* the connection may carry another exchange */
    Time idle_limit;   /* when the origin says it will close an idle connection; 0 if it does not */
    Buffer trailers;   /* those that may be passed on */
    const char *fault; /* why it is broken */

    int64_t left;     /* of the body or the chunk */
    size_t head_size; /* interim responses and trailers included */
    Buffer held;      /* the start of a head or a line */
    Buffer unfolded;
} ResponseReader;

typedef enum { RESPONSE_NOTHING, RESPONSE_INTERIM, RESPONSE_HEAD, RESPONSE_DATA } ResponsePart;

/* Takes the next part off `input`, into `fields` or `data`, which last until the next call. There
 * is nothing once the input is used up or the response has ended or broken. */
ResponsePart response_read(ResponseReader *reader, Text *input, Fields *fields, Text *data);
/* It broke because what came first was no response at all, as what is left of an earlier one. */
bool response_is_stray(const ResponseReader *reader);
/* The origin has closed the connection. */
void response_take_close(ResponseReader *reader);
void response_free(ResponseReader *reader);
