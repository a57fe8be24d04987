#include "harness/redis.h"

#include "harness/instance.h"

#include <hiredis/hiredis.h>
#include <signal.h>

/* NOLINTNEXTLINE(misc-no-recursion): replies nest, and only as deep as our own Redis makes them */
static void add_reply(Buffer *out, const redisReply *reply) {
    if (reply->type == REDIS_REPLY_INTEGER)
        buffer_add_number(out, reply->integer);
    else if (reply->type != REDIS_REPLY_ARRAY)
        buffer_add(out, (Text){reply->str, reply->len});
    for (size_t i = 0; i < reply->elements; i++) {
        buffer_add(out, i ? TEXT("\n") : TEXT(""));
        add_reply(out, reply->element[i]);
    }
}

char *redis_say(const RedisServer *server, const char *pattern, ...) {
    Buffer out = {0};
    redisContext *context = redisConnect("127.0.0.1", server->port);
    if (!context->err && strstr(server->conf, "requirepass"))
        freeReplyObject(redisCommand(context, "AUTH secret"));
    va_list arguments;
    va_start(arguments, pattern);
    redisReply *reply = context->err ? NULL : redisvCommand(context, pattern, arguments);
    va_end(arguments);
    if (reply)
        add_reply(&out, reply);
    char *text = string_of(buffer_text(&out));
    buffer_free(&out);
    freeReplyObject(reply);
    redisFree(context);
    return text;
}

void redis_await_settled(const RedisServer *server) {
    AWAIT(!*redis_say(server, "KEYS *:lease:*"));
}

int64_t redis_figure(const RedisServer *server, const char *label) {
    const char *found = strstr(redis_say(server, "INFO everything"), label);
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

void redis_resume(RedisServer *server) {
    const char *binary = getenv("REDIS_SERVER");
    bool is_sentinel = strstr(server->conf, "sentinel monitor");
    char *name = format("redis-%d", server->port);
    unlink(format("%s.rdb", name));
    write_file(format("%s.conf", name),
               format("port %d\nbind 127.0.0.1\n%s\n%s\n", server->port,
                      is_sentinel ? "" : format("save \"\"\ndbfilename %s.rdb", name),
                      server->conf));
    server->pid = spawn(format("%s.out", name),
                        format("exec %s ./%s.conf %s", binary ? binary : "redis-server", name,
                               is_sentinel ? "--sentinel" : ""));
    AWAIT(strcmp(redis_say(server, "PING"), "PONG") == 0);
}

RedisServer *redis_start(const char *conf) {
    RedisServer *server = scratch(sizeof *server);
    *server = (RedisServer){.port = reserve_port(), .conf = conf};
    redis_resume(server);
    if (!shared_redis_url)
        shared_redis_url = format("redis://127.0.0.1:%d", server->port);
    return server;
}

void redis_kill(RedisServer *server) {
    reap(server->pid, SIGKILL);
}
