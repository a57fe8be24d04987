/* One request and its response, whichever codec carries them. Everything happens on the thread of
 * the server that made the stream.
 *
 * The codec owns the stream. A handler either answers before it returns, or calls stream_attach. It
 * must not touch the stream after a whole response, stream_finish, stream_abort or on_closed. No
 * stream_ call reports an event before it returns. */
#pragma once

#include "http/message.h"

typedef struct Stream Stream;

typedef struct {
    /* The request's body, unless it came whole with the request. */
    void (*on_body)(void *owner, Text data);
    void (*on_body_end)(void *owner, Text trailers);
    /* The stream is no longer busy. This may only post a task. */
    void (*on_sent)(void *owner);
    /* The client has gone, or broken the protocol. */
    void (*on_closed)(void *owner);
} StreamEvents;

typedef struct {
    void (*inform)(Stream *stream, int status, Text block);
    void (*respond)(Stream *stream, const Response *response);
    void (*send)(Stream *stream, Slice slice);
    void (*finish)(Stream *stream, Text trailers);
    void (*abort)(Stream *stream);
    void (*pause)(Stream *stream, bool paused);
} StreamMethods;

struct Stream {
    const StreamMethods *methods;
    const StreamEvents *events;
    void *owner;
    Slice unsent; /* held by the codec until the client has taken it */
};

/* The request and its fields are the handler's to change, but only until it returns. */
typedef void (*Handler)(void *context, Stream *stream, Request *request);

static inline void stream_attach(Stream *stream, const StreamEvents *events, void *owner) {
    stream->events = events;
    stream->owner = owner;
}

/* A 1xx response. */
static inline void stream_inform(Stream *stream, int status, Text block) {
    stream->methods->inform(stream, status, block);
}

/* After a 101, both bodies are the raw bytes of the connection. */
static inline void stream_respond(Stream *stream, const Response *response) {
    if (response->is_whole)
        stream->events = NULL;
    stream->methods->respond(stream, response);
}

static inline bool stream_is_busy(const Stream *stream) {
    return stream->unsent.text.size > 0;
}

/* More of the body. The stream must not be busy. */
static inline void stream_send(Stream *stream, Slice slice) {
    stream->methods->send(stream, slice);
}

static inline void stream_finish(Stream *stream, Text trailers) {
    stream->events = NULL;
    stream->methods->finish(stream, trailers);
}

/* Ends the response so that the client can tell it was cut. */
static inline void stream_abort(Stream *stream) {
    stream->events = NULL;
    stream->methods->abort(stream);
}

/* Asks for a stop to on_body. What has already been read may still come. */
static inline void stream_pause(Stream *stream, bool paused) {
    stream->methods->pause(stream, paused);
}

/* For codecs: tells the owner, if there still is one, that the client is gone. */
static inline void stream_report_closed(Stream *stream) {
    const StreamEvents *events = stream->events;
    stream->events = NULL;
    if (events)
        events->on_closed(stream->owner);
}
