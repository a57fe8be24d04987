/* One admin request with its whole body, and the functions that answer each kind. For this folder.
 */
#pragma once

#include "admin/admin.h"

#include <jansson.h>

typedef struct AdminCall {
    Admin *admin;
    Stream *stream; /* NULL once the client has gone */
    void (*answer)(struct AdminCall *call);
    Buffer query, body;
    json_t *json; /* the body of a POST, which is an object */
    Buffer purges;
    PurgeOrder order;
    bool is_answering;
    /* For an explanation that waits for auth. */
    CacheRequest *request;
    struct AuthWait *wait;
    Task judged;
} AdminCall;

/* Each of these frees the call. call_send_json also frees `json`. */
void call_send(AdminCall *call, int status, const char *type, const Buffer *body);
void call_send_json(AdminCall *call, int status, json_t *json);
void call_refuse(AdminCall *call, int status, const char *format, ...) PRINTF_LIKE(3);

/* Sends the head of an endless answer, frees the call, and returns its stream. */
Stream *call_start_stream(AdminCall *call, const char *type);

/* False after refusing a call whose body has a member that is not among the space-separated
 * `names`, or is not a string. */
bool call_has_only_strings(AdminCall *call, const char *names);
Text call_text(const AdminCall *call, const char *member);

/* Empty unless it is a string. */
Text json_text(const json_t *string);
/* Whatever the bytes are, it gives a string. */
json_t *json_of_text(Text text);

/* Each ends, at once or later, in one of the three above. */
void answer_metrics(AdminCall *call);
void answer_status(AdminCall *call);
void answer_purge(AdminCall *call);
void answer_explain(AdminCall *call);
void answer_warm(AdminCall *call);
void answer_advice(AdminCall *call);
void answer_list(AdminCall *call);
void answer_tail(AdminCall *call);

json_t *warm_progress_json(Proxy *proxy);
json_t *advice_progress_json(Advisor *advisor);
/* By this a URL can be purged though it is shown masked or cut short. */
json_t *purge_id_json(Purge purge);
json_t *tags_json(const Entry *entry);
json_t *seconds_json(Time time);
/* Reads the body of a purge. False after adding the cause to `fault`. */
bool purge_body_read(json_t *body, const Config *config, Buffer *list, Buffer *fault);
