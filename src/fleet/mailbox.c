#include "fleet/mailbox.h"

/* Replies must be read in between, however fast orders come. */
enum { ORDERS_PER_TURN_MAX = 1024 };

static void *take_owner(Inbox *inbox) {
    pthread_mutex_lock(&inbox->lock);
    List *link = list_take(&inbox->mailboxes);
    void *owner = link ? OWNER_OF(link, Mailbox, link)->owner : NULL;
    pthread_mutex_unlock(&inbox->lock);
    return owner;
}

static void empty_inbox(void *context) {
    Inbox *inbox = context;
    for (size_t i = 0; i < ORDERS_PER_TURN_MAX; i++) {
        void *owner = take_owner(inbox);
        if (!owner)
            return;
        inbox->on_orders(owner);
    }
    task_post(&inbox->task);
}

void inbox_init(Inbox *inbox, Loop *loop, Action on_orders) {
    pthread_mutex_init(&inbox->lock, NULL);
    list_init(&inbox->mailboxes);
    task_init(&inbox->task, loop, empty_inbox, inbox);
    inbox->on_orders = on_orders;
}

void mailbox_init(Mailbox *mailbox, Inbox *inbox, void *owner, Task *wake) {
    *mailbox = (Mailbox){.inbox = inbox, .owner = owner, .wake = wake};
}

void mailbox_free(Mailbox *mailbox) {
    entry_release(mailbox->answer.entry);
}

/* True if nobody is going to use the mailbox again. If false, the other side may have freed it. */
static bool add_order(Mailbox *mailbox, Order order) {
    Inbox *inbox = mailbox->inbox;
    pthread_mutex_lock(&inbox->lock);
    bool is_open = mailbox->owner != NULL;
    mailbox->orders |= order;
    bool is_first = is_open && list_is_empty(&inbox->mailboxes);
    if (is_open && !list_is_linked(&mailbox->link))
        list_append(&inbox->mailboxes, &mailbox->link);
    if (order == ORDER_RELEASE) {
        mailbox->wake = NULL;
        mailbox->is_released = true;
    }
    pthread_mutex_unlock(&inbox->lock);
    if (is_first)
        task_post(&inbox->task);
    return !is_open;
}

void mailbox_order(Mailbox *mailbox, Order order) {
    add_order(mailbox, order);
}

Answer mailbox_take_answer(Mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->inbox->lock);
    Answer answer = mailbox->answer;
    mailbox->answer = (Answer){0};
    pthread_mutex_unlock(&mailbox->inbox->lock);
    return answer;
}

bool mailbox_release(Mailbox *mailbox) {
    return add_order(mailbox, ORDER_RELEASE);
}

Order mailbox_take_order(Mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->inbox->lock);
    unsigned first = mailbox->orders & -mailbox->orders;
    mailbox->orders &= ~first;
    pthread_mutex_unlock(&mailbox->inbox->lock);
    return (Order)first;
}

/* The task is posted under the lock, so that its owner cannot let go and free it in between. */
static void set_answer(Mailbox *mailbox, Answer answer) {
    entry_release(mailbox->answer.entry);
    mailbox->answer = answer;
    if (mailbox->wake)
        task_post(mailbox->wake);
}

void mailbox_answer(Mailbox *mailbox, Answer answer) {
    pthread_mutex_lock(&mailbox->inbox->lock);
    set_answer(mailbox, answer);
    pthread_mutex_unlock(&mailbox->inbox->lock);
}

bool mailbox_close(Mailbox *mailbox, AnswerKind kind) {
    Inbox *inbox = mailbox->inbox;
    pthread_mutex_lock(&inbox->lock);
    set_answer(mailbox, (Answer){.kind = kind});
    list_remove(&mailbox->link);
    mailbox->owner = NULL;
    bool is_released = mailbox->is_released;
    pthread_mutex_unlock(&inbox->lock);
    return is_released;
}
