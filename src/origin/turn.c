#include "origin/turn.h"

#include "base/metrics.h"
#include "origin/rate_fields.h"

#include <assert.h>
#include <stdlib.h>

/* After a quiet spell a request needs a new connection, and reaches the origin that much later. */
static const Time quiet_time = 5 * SECOND;
static const Time connect_lag = 300 * MILLISECOND;

/* It outlives a turn that ends before the fleet has answered. */
typedef struct Asking {
    RateOrder order;
    Turn *turn;
} Asking;

static void move_to(Turn *turn, TurnState next) {
    static const unsigned moves[] = {
        [TURN_UNASKED] = 1 << TURN_ASKING,
        [TURN_ASKING] = 1 << TURN_WAITING,
        [TURN_WAITING] = 1 << TURN_ASKING | 1 << TURN_TAKEN | 1 << TURN_REFUSED,
        [TURN_TAKEN] = 1 << TURN_WAITING,
        [TURN_REFUSED] = 0,
    };
    assert(next == TURN_UNASKED || (moves[turn->state] & 1U << next));
    if (turn->obeys_origin && (turn->state == TURN_TAKEN || next == TURN_TAKEN))
        turn->rates[RATE_OF_ROUTE]->in_progress += next == TURN_TAKEN ? 1 : -1;
    turn->state = next;
}

static void wake(void *owner) {
    task_post(((Turn *)owner)->wake);
}

void turn_init(Turn *turn, Rate *const rates[RATE_LEVELS], bool obeys_origin, Task *on_wake) {
    *turn = (Turn){.rates = {rates[RATE_OF_ROUTE], rates[RATE_OF_UPSTREAM]},
                   .wake = on_wake,
                   .obeys_origin = obeys_origin && rates[RATE_OF_ROUTE]};
    timer_init(&turn->timer, on_wake->loop, wake, turn);
}

static RateAnswer decide_here(Rate *const rates[RATE_LEVELS], const RateQuery *query) {
    Budget *budgets[RATE_LEVELS];
    for (size_t level = 0; level < RATE_LEVELS; level++)
        budgets[level] = rate_lock(rates[level]);
    RateAnswer answer = budget_decide(budgets, query, clock_now());
    for (size_t level = 0; level < RATE_LEVELS; level++)
        rate_unlock(rates[level]);
    return answer;
}

static void note_answer(Turn *turn, RateAnswer answer) {
    move_to(turn, TURN_WAITING);
    turn->answer = answer;
    if (answer.verdict == RATE_BOOKED || answer.verdict == RATE_BOOKED_FOR_ROUTE)
        turn->booked_at[RATE_OF_ROUTE] = answer.at;
    if (answer.verdict == RATE_BOOKED) {
        turn->booked_at[RATE_OF_UPSTREAM] = answer.at;
        turn->bookings++;
    }
}

static void on_answered(void *owner) {
    Asking *asking = owner;
    const RateOrder *order = &asking->order;
    Turn *turn = asking->turn;
    if (turn) {
        turn->asking = NULL;
        note_answer(turn,
                    order->is_answered ? order->answer : decide_here(turn->rates, &order->query));
        wake(turn);
    }
    free(asking);
}

/* When the origin has said that it takes nothing sooner, or else 0. */
static Time held_until(const Turn *turn) {
    Rate *rate = turn->rates[RATE_OF_ROUTE];
    if (!turn->obeys_origin)
        return 0;
    Allowance allowance = rate_lock(rate)->allowance;
    rate_unlock(rate);
    return allowance.is_firm ? allowance.until : 0;
}

static void ask(Turn *turn, RatePriority priority, Time deadline, Time now) {
    RateQuery query = {priority, held_until(turn), deadline, .obeys_origin = turn->obeys_origin};
    const Rate *any = NULL;
    bool is_shared = true;
    for (size_t level = 0; level < RATE_LEVELS; level++) {
        query.booked_at[level] = turn->booked_at[level];
        any = turn->rates[level] ? turn->rates[level] : any;
        is_shared &= !turn->rates[level] || turn->rates[level]->is_shared;
    }
    assert(any);
    query.lag = now - any->answered_at > quiet_time ? connect_lag : 0;
    move_to(turn, TURN_ASKING);
    turn->priority = priority;
    if (!is_shared || !(turn->asking = calloc(1, sizeof *turn->asking))) {
        note_answer(turn, decide_here(turn->rates, &query));
        return;
    }
    RateOrder *order = &turn->asking->order;
    turn->asking->turn = turn;
    memcpy(order->rates, turn->rates, sizeof order->rates);
    order->query = query;
    task_init(&order->done, turn->wake->loop, on_answered, turn->asking);
    any->sharing.submit(any->sharing.owner, order);
}

/* A request that leaves long after its turn could be one too many in a later window. */
static bool has_missed_its_turn(const Turn *turn, Time now) {
    bool has_missed = now < held_until(turn);
    for (size_t level = 0; level < RATE_LEVELS; level++) {
        const Budget *budget = rate_lock(turn->rates[level]);
        for (size_t i = 0; budget && i < budget->count; i++)
            has_missed |= now - turn->answer.at > window_tolerance(budget->accounts[i].window);
        rate_unlock(turn->rates[level]);
    }
    return has_missed;
}

static bool must_ask(const Turn *turn, RatePriority priority, Time now) {
    if (turn->state != TURN_WAITING)
        return turn->state == TURN_UNASKED;
    RateVerdict verdict = turn->answer.verdict;
    if (priority > turn->priority && (verdict == RATE_ASK_LATER || verdict == RATE_TOO_LATE))
        return true;
    return verdict != RATE_TOO_LATE && now >= turn->answer.at &&
           (verdict != RATE_BOOKED || has_missed_its_turn(turn, now));
}

TurnState turn_take(Turn *turn, RatePriority priority, Time deadline) {
    Time now = clock_now();
    if (must_ask(turn, priority, now)) {
        ask(turn, priority, deadline, now);
        now = clock_now();
    }
    if (turn->state != TURN_WAITING)
        return turn->state;
    if (turn->answer.verdict == RATE_TOO_LATE) {
        turn->retry_after = MAX(1, turn->answer.at - now);
        metric_add(METRIC_RATE_REFUSED, turn->priority != RATE_FOR_EARLY_REFRESH);
        move_to(turn, TURN_REFUSED);
    } else if (turn->answer.verdict == RATE_BOOKED && now >= turn->answer.at) {
        timer_cancel(&turn->timer);
        move_to(turn, TURN_TAKEN);
    } else {
        timer_set(&turn->timer, MAX(MILLISECOND, turn->answer.at - now));
    }
    return turn->state;
}

bool turn_frees_slot(const Turn *turn) {
    return turn->state == TURN_WAITING && (turn->answer.verdict != RATE_BOOKED ||
                                           (!turn->rates[RATE_OF_UPSTREAM] && turn->bookings < 2));
}

void turn_put_back(Turn *turn) {
    move_to(turn, TURN_WAITING);
}

void turn_hear(Turn *turn, int status, const Fields *fields) {
    Time now = clock_now();
    turn_end(turn);
    for (size_t level = 0; level < RATE_LEVELS; level++)
        if (turn->rates[level])
            turn->rates[level]->answered_at = now;
    Allowance allowance;
    Rate *rate = turn->rates[RATE_OF_ROUTE];
    if (!rate || !turn->obeys_origin || !rate_fields_read(status, fields, clock_wall(), &allowance))
        return;
    allowance.until += now;
    /* The other instances are taken to have as many requests on their way as this one. */
    int64_t instances = rate_lock(rate)->instances;
    rate_unlock(rate);
    allowance.remaining -= rate->in_progress * MAX(1, instances);
    rate_obey(rate, allowance, now);
}

void turn_end(Turn *turn) {
    if (turn->asking)
        turn->asking->turn = NULL;
    turn->asking = NULL;
    timer_cancel(&turn->timer);
    memset(turn->booked_at, 0, sizeof turn->booked_at);
    turn->bookings = 0;
    move_to(turn, TURN_UNASKED);
}
