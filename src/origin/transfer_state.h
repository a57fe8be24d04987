/* What transfer.c, options.c and tunnel.c share. */
#pragma once

#include "origin/head.h"
#include "origin/transfer.h"

struct Transfer {
    Transport *transport;
    const Endpoint *endpoint;
    const Outgoing *outgoing;
    const TransferEvents *events;
    void *owner;
    CURL *handle;
    Completion completion;
    Buffer strings; /* what the handle's header list points into */
    struct curl_slist *header_list;
    ResponseHead head;
    int64_t length, received;
    Timer timer;
    Time deadline;
    const char *fault; /* why we, not libcurl, ended it */
    int sends;
    bool is_paused;       /* as the owner wishes */
    bool is_held_by_curl; /* as libcurl has been told */
    bool is_resuming, awaits_upload, was_paused, has_run_its_course;
    struct Tunnel *tunnel;
    char error[CURL_ERROR_SIZE];
};

/* transfer.c. The first two return false after setting `fault`. */
bool transfer_take_line(Transfer *transfer, Text line);
bool transfer_take_body(Transfer *transfer, Text data);
void transfer_note_progress(Transfer *transfer);
/* The next bytes of the upload, which stay until transfer_consume_upload. */
Text transfer_peek_upload(const Transfer *transfer);
void transfer_consume_upload(Transfer *transfer, size_t size);
void transfer_end(Transfer *transfer, Reason failure, const char *cause);

/* options.c: sets what varies from one request to the next. */
bool transfer_set_options(Transfer *transfer);

/* tunnel.c: speaks HTTP itself over a connection that libcurl has made. */
bool tunnel_open(Transfer *transfer);
void tunnel_wake(struct Tunnel *tunnel);
void tunnel_free(struct Tunnel *tunnel);
