#include "net/resolver.h"

#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Name {
    List link;
    List queries; /* those that wait */
    NameAnswer answer;
    Time answered_at;
    bool is_resolving;
    int port;
    char host[];
} Name;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static List names = {&names, &names};

/* RFC 6761 6.3: these are loopback, whatever the system's files say. */
static bool find_loopback(const Name *name, NameAnswer *answer) {
    static const char *const hosts[] = {"127.0.0.1", "[::1]"};
    Text host = text_of(name->host);
    if (!text_like(host, TEXT("localhost")) && !text_ends(host, TEXT(".localhost")))
        return false;
    for (size_t i = 0; i < COUNT(hosts); i++) {
        char text[32];
        snprintf(text, sizeof text, "%s:%d", hosts[i], name->port);
        answer->count += address_parse(text_of(text), &answer->addresses[answer->count]);
    }
    return true;
}

static void find_addresses(const Name *name, NameAnswer *answer) {
    char port[16];
    struct addrinfo *found = NULL;
    snprintf(port, sizeof port, "%d", name->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(name->host, port, &hints, &found);
    if (error) {
        answer->fault = gai_strerror(error);
        return;
    }
    for (const struct addrinfo *next = found; next && answer->count < NAME_ADDRESSES_MAX;
         next = next->ai_next) {
        Address *address = &answer->addresses[answer->count++];
        memcpy(&address->storage, next->ai_addr, address->size = next->ai_addrlen);
    }
    freeaddrinfo(found);
}

static void publish(Name *name, const NameAnswer *answer) {
    name->answer = *answer;
    name->answered_at = clock_now();
    name->is_resolving = false;
    for (List *link; (link = list_take(&name->queries));)
        task_post(OWNER_OF(link, NameQuery, link)->on_answer);
}

static void *resolve(void *name) {
    NameAnswer answer = {.fault = "it has no address"};
    if (!find_loopback(name, &answer))
        find_addresses(name, &answer);
    pthread_mutex_lock(&lock);
    publish(name, &answer);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static Name *name_for(Text host, int port) {
    LIST_EACH (link, &names) {
        Name *name = OWNER_OF(link, Name, link);
        if (name->port == port && text_like(text_of(name->host), host))
            return name;
    }
    Name *name = calloc(1, sizeof *name + host.size + 1);
    if (!name)
        return NULL;
    for (size_t i = 0; i < host.size; i++)
        name->host[i] = char_lower(host.at[i]);
    name->port = port;
    list_init(&name->queries);
    list_append(&names, &name->link);
    return name;
}

bool resolver_open(NameQuery *query, Text host, int port, Task *on_answer) {
    pthread_mutex_lock(&lock);
    *query = (NameQuery){.name = name_for(host, port), .on_answer = on_answer};
    pthread_mutex_unlock(&lock);
    return query->name != NULL;
}

static void start_resolving(Name *name) {
    pthread_t thread;
    name->is_resolving = true;
    if (pthread_create(&thread, NULL, resolve, name) == 0)
        pthread_detach(thread);
    else
        publish(name, &(NameAnswer){.fault = "no thread could be started"});
}

void resolver_ask(NameQuery *query, Time since) {
    Name *name = query->name;
    pthread_mutex_lock(&lock);
    list_remove(&query->link);
    if (name->answered_at && name->answered_at >= since && name->answer.count) {
        task_post(query->on_answer);
    } else {
        list_append(&name->queries, &query->link);
        if (!name->is_resolving)
            start_resolving(name);
    }
    pthread_mutex_unlock(&lock);
}

void resolver_read(const NameQuery *query, NameAnswer *answer) {
    pthread_mutex_lock(&lock);
    *answer = query->name->answer;
    pthread_mutex_unlock(&lock);
}

void resolver_close(NameQuery *query) {
    pthread_mutex_lock(&lock);
    list_remove(&query->link);
    pthread_mutex_unlock(&lock);
}
