#include "observe/ranking.h"

#include "http/target.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static const Time remembered_for = 10 * MINUTE;

typedef struct {
    Ranked ranked;
    double
        inherited; /* from the URL that it pushed out; it ranks by this too, but is not shown it */
    Time seen_at;
} Place;

struct Ranking {
    pthread_mutex_t lock;
    Place places[RANKING_SIZE];
    bool fades;
    Time faded_at;
    _Atomic Time tried_at;
    _Atomic double lowest;
};

Ranking *ranking_new(void) {
    Ranking *ranking = calloc(1, sizeof *ranking);
    if (ranking)
        pthread_mutex_init(&ranking->lock, NULL);
    return ranking;
}

static void age(Ranking *ranking, Time now) {
    if (now - ranking->faded_at < 100 * MILLISECOND)
        return;
    double factor =
        ranking->fades ? exp(-time_in_seconds(now - ranking->faded_at) / RANKING_SECONDS) : 1;
    ranking->faded_at = now;
    for (Place *place = ranking->places; place < ranking->places + RANKING_SIZE; place++) {
        place->ranked.score *= now - place->seen_at < remembered_for ? factor : 0;
        place->inherited *= factor;
    }
}

static double weight_of(const Place *place) {
    return place->ranked.score + place->inherited;
}

static bool is_same(const Ranked *a, const Ranked *b) {
    return a->purge.name == b->purge.name && a->purge.detail == b->purge.detail;
}

/* The URL's place, or else the lowest. */
static Place *find_place(Ranking *ranking, const Ranked *ranked) {
    Place *lowest = ranking->places;
    for (Place *place = ranking->places; place < ranking->places + RANKING_SIZE; place++) {
        if (ranked && is_same(&place->ranked, ranked))
            return place;
        if (weight_of(place) < weight_of(lowest))
            lowest = place;
    }
    return lowest;
}

static Ranked name_of(const CacheRequest *request) {
    BUFFER_ON_STACK(url, 512);
    BUFFER_ON_STACK(shown, 512);
    cache_request_add_url(request, &url);
    Ranked ranked = {.purge = purge_of(PURGE_URL, buffer_text(&url), PURGE_HARD)};
    target_add_without_secrets(&shown, text_first(buffer_text(&url), 2 * (size_t)RANKED_URL_SIZE));
    snprintf(ranked.url, sizeof ranked.url, "%.*s%s",
             TEXT_ARGS(text_first(buffer_text(&shown), RANKED_URL_SIZE - sizeof "...")),
             shown.size > RANKED_URL_SIZE - sizeof "..." ? "..." : "");
    buffer_free(&url);
    buffer_free(&shown);
    return ranked;
}

/* Space-Saving (Metwally, Agrawal and El Abbadi, 2005). */
void ranking_add(Ranking *ranking, const CacheRequest *request, double amount, Time now) {
    Ranked named = name_of(request);
    if (pthread_mutex_trylock(&ranking->lock) != 0)
        return;
    ranking->fades = true;
    age(ranking, now);
    Place *place = find_place(ranking, &named);
    if (!is_same(&place->ranked, &named))
        *place = (Place){named, weight_of(place), now};
    place->ranked.score += amount;
    place->seen_at = now;
    pthread_mutex_unlock(&ranking->lock);
}

void ranking_raise(Ranking *ranking, const CacheRequest *request, double score, Time now) {
    if ((score <= ranking->lowest && now - ranking->tried_at < 100 * MILLISECOND) ||
        pthread_mutex_trylock(&ranking->lock) != 0)
        return;
    Ranked named = name_of(request);
    named.score = score;
    age(ranking, now);
    Place *place = find_place(ranking, &named);
    if (score > place->ranked.score || is_same(&place->ranked, &named))
        *place = (Place){named, 0, now};
    ranking->lowest = find_place(ranking, NULL)->ranked.score;
    ranking->tried_at = now;
    pthread_mutex_unlock(&ranking->lock);
}

static int compare_scores(const void *a, const void *b) {
    double first = ((const Ranked *)a)->score;
    double second = ((const Ranked *)b)->score;
    return (first < second) - (first > second);
}

size_t ranking_read(Ranking *ranking, Ranked ranked[RANKING_SIZE], Time now) {
    size_t count = 0;
    pthread_mutex_lock(&ranking->lock);
    age(ranking, now);
    for (size_t i = 0; i < RANKING_SIZE; i++)
        if (ranking->places[i].ranked.score > (ranking->fades ? 0.5 : 0))
            ranked[count++] = ranking->places[i].ranked;
    pthread_mutex_unlock(&ranking->lock);
    qsort(ranked, count, sizeof *ranked, compare_scores);
    return count;
}
