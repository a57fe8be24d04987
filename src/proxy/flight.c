#include "proxy/flight.h"

#include <stdlib.h>

Flights *flights_new(void) {
    Flights *flights = calloc(1, sizeof *flights);
    if (!flights || !table_init(&flights->table)) {
        free(flights);
        return NULL;
    }
    pthread_mutex_init(&flights->lock, NULL);
    return flights;
}

Flight *flights_find(Flights *flights, Key key) {
    TableNode *node = table_find(&flights->table, key);
    return node ? OWNER_OF(node, Flight, node) : NULL;
}

void flights_unlist(Flights *flights, Flight *flight) {
    if (flight && flight->is_listed) {
        table_remove(&flights->table, &flight->node);
        flight->is_listed = false;
    }
}

void flights_list(Flights *flights, Flight *flight, Key key) {
    flights_unlist(flights, flight);
    flights_unlist(flights, flights_find(flights, key));
    flight->node.key = key;
    flight->is_listed = true;
    table_add(&flights->table, &flight->node);
}

void flight_init(Flight *flight, Task *fill, void (*free_flight)(Flight *)) {
    *flight = (Flight){.holders = 1, .free = free_flight, .fill = fill};
    pthread_mutex_init(&flight->lock, NULL);
    list_init(&flight->waiters);
}

static void flight_release(Flight *flight) {
    if (--flight->holders > 0)
        return;
    entry_release(flight->news.entry);
    blob_release(flight->news.body.blob);
    pthread_mutex_destroy(&flight->lock);
    flight->free(flight);
}

static void wake_fill(Flight *flight) {
    if (flight->fill)
        task_post(flight->fill);
}

void flight_add_waiter(Flight *flight, Waiter *waiter, bool is_leader) {
    flight->holders++;
    waiter->flight = flight;
    waiter->position = 0;
    waiter->is_leader = is_leader;
    if (is_leader)
        flight->leader = waiter;
    pthread_mutex_lock(&flight->lock);
    list_append(&flight->waiters, &waiter->link);
    if (waiter->client && !flight->client_count++ && !is_leader)
        wake_fill(flight);
    if (flight->news.state != FLIGHT_LOOKING)
        task_post(&waiter->wake);
    pthread_mutex_unlock(&flight->lock);
}

void flight_leave(Waiter *waiter) {
    Flight *flight = waiter->flight;
    if (!flight)
        return;
    if (waiter->is_leader)
        flight->leader = NULL;
    pthread_mutex_lock(&flight->lock);
    list_remove(&waiter->link);
    flight->client_count -= waiter->client != NULL;
    if (list_is_empty(&flight->waiters) || !flight->news.is_kept)
        wake_fill(flight);
    pthread_mutex_unlock(&flight->lock);
    waiter->flight = NULL;
    waiter->is_leader = false;
    flight_release(flight);
}

News flight_read(const Waiter *waiter) {
    Flight *flight = waiter->flight;
    pthread_mutex_lock(&flight->lock);
    News news = flight->is_held ? (News){.state = FLIGHT_FETCHING} : flight->news;
    blob_hold(news.body.blob);
    pthread_mutex_unlock(&flight->lock);
    flight->holders++;
    news.flight = flight;
    return news;
}

void news_release(News *news) {
    blob_release(news->body.blob);
    flight_release(news->flight);
}

void flight_advance(Waiter *waiter, int64_t position) {
    Flight *flight = waiter->flight;
    pthread_mutex_lock(&flight->lock);
    waiter->position = position;
    if (!flight->news.is_kept)
        wake_fill(flight);
    pthread_mutex_unlock(&flight->lock);
}

News *flight_edit(Flight *flight) {
    pthread_mutex_lock(&flight->lock);
    return &flight->news;
}

void flight_publish(Flight *flight) {
    LIST_EACH (link, &flight->waiters)
        task_post(&OWNER_OF(link, Waiter, link)->wake);
    pthread_mutex_unlock(&flight->lock);
}

static int64_t end_of(const News *news) {
    return news->offset + (int64_t)news->body.text.size;
}

static int64_t slowest_position(const Flight *flight) {
    int64_t slowest = end_of(&flight->news);
    LIST_EACH (link, &flight->waiters)
        slowest = MIN(slowest, OWNER_OF(link, Waiter, link)->position);
    return slowest;
}

/* Bytes that a waiter has been shown never move, so the old blob is left to whoever holds it. */
static bool move_to_new_blob(Flight *flight, size_t capacity) {
    News *news = &flight->news;
    pthread_mutex_lock(&flight->lock);
    int64_t offset = news->is_kept ? 0 : slowest_position(flight);
    pthread_mutex_unlock(&flight->lock);
    Slice old = news->body;
    Text kept = text_after(old.text, (size_t)(offset - news->offset));
    Blob *blob = blob_new(kept.size + capacity);
    if (!blob)
        return false;
    char *cursor = blob->bytes;
    kept = text_place(&cursor, kept);
    pthread_mutex_lock(&flight->lock);
    news->body = (Slice){blob, kept};
    news->offset = offset;
    pthread_mutex_unlock(&flight->lock);
    blob_release(old.blob);
    return true;
}

bool flight_append(Flight *flight, Text data, size_t capacity) {
    Slice *body = &flight->news.body;
    if ((!body->blob || data.size > body->blob->size - body->text.size) &&
        !move_to_new_blob(flight, MAX(capacity, data.size)))
        return false;
    memcpy(body->blob->bytes + body->text.size, data.at, data.size);
    flight_edit(flight)->body.text.size += data.size;
    flight_publish(flight);
    return true;
}

Demand flight_demand(Flight *flight, size_t window) {
    pthread_mutex_lock(&flight->lock);
    bool must_pause =
        !flight->news.is_kept && end_of(&flight->news) - slowest_position(flight) > (int64_t)window;
    Demand demand = {!list_is_empty(&flight->waiters), flight->client_count > 0, must_pause};
    pthread_mutex_unlock(&flight->lock);
    return demand;
}

void flight_set_held(Flight *flight, bool is_held) {
    flight_edit(flight);
    flight->is_held = is_held;
    flight_publish(flight);
}

void flight_finish(Flight *flight) {
    pthread_mutex_lock(&flight->lock);
    Task *fill = flight->fill;
    flight->fill = NULL;
    pthread_mutex_unlock(&flight->lock);
    task_cancel(fill);
    flight_release(flight);
}
