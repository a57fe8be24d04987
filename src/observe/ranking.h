/* The few URLs with the highest scores lately, for the status page. Any thread may use one. A
 * writer that finds it busy skips its turn, since it holds only an impression. */
#pragma once

#include "cache/request.h"
#include "purge/record.h"

enum { RANKING_SIZE = 32, RANKED_URL_SIZE = 160 };

typedef struct Ranking Ranking;

typedef struct {
    double score;
    Purge purge;               /* names the whole URL */
    char url[RANKED_URL_SIZE]; /* with secrets masked, and perhaps cut short */
} Ranked;

/* Summed scores fade with this time constant, so a sum divided by it is a rate. */
#define RANKING_SECONDS 10.0

Ranking *ranking_new(void);
void ranking_add(Ranking *ranking, const CacheRequest *request, double amount, Time now);
/* Sets the URL's score, if that would rank. Such scores do not fade, but are forgotten in time. */
void ranking_raise(Ranking *ranking, const CacheRequest *request, double score, Time now);
/* Highest first. Returns how many there are. */
size_t ranking_read(Ranking *ranking, Ranked ranked[RANKING_SIZE], Time now);
