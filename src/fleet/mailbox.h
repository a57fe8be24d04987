/* What passes between a flight's thread and the fleet's about one lease: orders one way, and
 * answers the other. Each side lets go once, and whichever does so last frees the lease. */
#pragma once

#include "fleet/lease.h"

#include <pthread.h>

/* Orders that wait together are taken in this order. */
typedef enum {
    ORDER_NONE = 0,
    ORDER_LOOK = 1,
    ORDER_MOVE = 2,
    ORDER_SETTLE = 4,
    ORDER_COMMIT = 8, /* the fleet's own: an upload has ended */
    ORDER_RELEASE = 16,
    ORDER_CHECK = 32, /* the fleet's own: it is time to look again, or to renew */
} Order;

/* The mailboxes that hold orders. */
typedef struct {
    pthread_mutex_t lock; /* guards its mailboxes too */
    List mailboxes;
    Task task;
    Action on_orders;
} Inbox;

typedef struct {
    Inbox *inbox;
    void *owner; /* for `on_orders`; NULL once the fleet's side has let go */
    List link;
    unsigned orders;
    Answer answer;
    Task *wake; /* NULL if the flight's side wants no answers, or has let go */
    bool is_released;
} Mailbox;

void inbox_init(Inbox *inbox, Loop *loop, Action on_orders);
void mailbox_init(Mailbox *mailbox, Inbox *inbox, void *owner, Task *wake);
void mailbox_free(Mailbox *mailbox);

/* For both sides. What was written before an order is seen by whoever takes it. */
void mailbox_order(Mailbox *mailbox, Order order);

/* The flight's side. Releasing is true if the fleet's side has let go already. */
Answer mailbox_take_answer(Mailbox *mailbox);
bool mailbox_release(Mailbox *mailbox);

/* The fleet's side. Closing gives the last answer, and is true if the flight's side has let go. */
Order mailbox_take_order(Mailbox *mailbox);
void mailbox_answer(Mailbox *mailbox, Answer answer);
bool mailbox_close(Mailbox *mailbox, AnswerKind kind);
