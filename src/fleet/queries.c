#include "fleet/queries.h"

#include "graphql/operation.h"

#include <pthread.h>
#include <stdlib.h>

typedef enum { QUERY_CALL_AWAITED, QUERY_CALL_UNWANTED, QUERY_CALL_ANSWERED } QueryCallState;

/* Whichever side lets go last frees it. */
struct QueryCall {
    QueryCallState state;
    const Log *log;
    Key name;
    Task send;
    Task *done;
    RedisCall call;
};

/* Guards the state of every call. They are few. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void on_reply(void *owner, const redisReply *reply) {
    QueryCall *call = owner;
    if (call->done && reply_number(reply))
        graphql_learn_query(call->name);
    pthread_mutex_lock(&lock);
    bool is_awaited = call->state == QUERY_CALL_AWAITED;
    call->state = QUERY_CALL_ANSWERED;
    if (is_awaited)
        task_post(call->done);
    pthread_mutex_unlock(&lock);
    if (!is_awaited)
        free(call);
}

static void send_call(void *owner) {
    QueryCall *call = owner;
    Command command = {0};
    command_start_script(&command, SCRIPT_QUERIES, 1);
    command_add_format(&command, "%.*s:queries", TEXT_ARGS(call->log->key));
    command_add(&command, call->done ? TEXT("ask") : TEXT("tell"));
    command_add_format(&command, KEY_FORMAT, KEY_ARGS(call->name));
    redis_call_init(&call->call, call->log->redis, on_reply, call);
    redis_send(&call->call, &command);
}

QueryCall *query_call_start(const Log *log, Key name, Task *done) {
    QueryCall *call = malloc(sizeof *call);
    if (!call)
        return NULL;
    *call = (QueryCall){done ? QUERY_CALL_AWAITED : QUERY_CALL_UNWANTED, log, name, .done = done};
    task_init(&call->send, log->redis->loop, send_call, call);
    task_post(&call->send);
    return done ? call : NULL;
}

bool query_call_is_answered(const QueryCall *call) {
    pthread_mutex_lock(&lock);
    bool is_answered = call->state == QUERY_CALL_ANSWERED;
    pthread_mutex_unlock(&lock);
    return is_answered;
}

void query_call_free(QueryCall *call) {
    if (!call)
        return;
    pthread_mutex_lock(&lock);
    bool is_answered = call->state == QUERY_CALL_ANSWERED;
    call->state = QUERY_CALL_UNWANTED;
    pthread_mutex_unlock(&lock);
    if (is_answered)
        free(call);
}
