/* Acts on the origin's head for a fill: makes its entry, asks policy what it means, and tells the
 * cache and the fleet. On the fill's thread. */
#pragma once

#include "fill/flight.h"
#include "fill/order.h"
#include "policy/head.h"
#include "worker/forward.h"

typedef struct {
    int status;
    Fields *fields; /* changed in place */
    int64_t length;
    Reason refusal; /* what its body has shown, if that has been seen */
    bool is_error;  /* though its status does not say so */
    Text object_tags;
} OriginHead;

Attempt answer_attempt(const FillOrder *order, const Fetch *fetch);
/* Fills in `status`, for the caller to publish. What only the leader may see is kept in `withheld`.
 * Returns why the head cannot be used at all, or REASON_NONE. */
Reason answer_take_head(FillOrder *order, Flight *flight, const Forward *forward, OriginHead head,
                        Buffer *withheld, FlightStatus *status);
