/* A circular list whose links live inside its members. It owns nothing and takes no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Both a list's head, which needs list_init, and a member's link, which starts zeroed. */
typedef struct List {
    struct List *next, *previous;
} List;

#define OWNER_OF(link, Type, member) ((Type *)(void *)((char *)(link)-offsetof(Type, member)))

/* The body may remove `link`, but no other member. */
#define LIST_EACH(link, list) \
    for (List * (link) = (list)->next, *link##_next = (link)->next; (link) != (list); \
         (link) = link##_next, link##_next = (link)->next)

static inline void list_init(List *list) {
    list->next = list->previous = list;
}

static inline bool list_is_empty(const List *list) {
    return list->next == list;
}

static inline bool list_is_linked(const List *link) {
    return link->next != NULL;
}

static inline void list_append(List *list, List *link) {
    *link = (List){.next = list, .previous = list->previous};
    list->previous->next = link;
    list->previous = link;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(List *link) {
    if (!link->next)
        return;
    link->next->previous = link->previous;
    link->previous->next = link->next;
    *link = (List){0};
}

/* Removes and returns the first link, or NULL. */
static inline List *list_take(List *list) {
    List *first = list->next;
    if (first == list)
        return NULL;
    list->next = first->next;
    list->next->previous = list;
    *first = (List){0};
    return first;
}

/* Moves every member of `from` to the end of `to`. */
static inline void list_move_all(List *to, List *from) {
    if (list_is_empty(from))
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}
