/* Preloaded in place of the system's resolver, so that no query leaves the machine. "hangs.invalid"
 * never resolves. Any other name has the loopback addresses in the file NAME.addresses, or fails.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define getaddrinfo system_getaddrinfo
#define freeaddrinfo system_freeaddrinfo
#include <netdb.h>
#undef getaddrinfo
#undef freeaddrinfo

enum { ADDRESSES_MAX = 8 };

typedef struct {
    struct addrinfo items[ADDRESSES_MAX];
    struct sockaddr_in addresses[ADDRESSES_MAX];
} Answer;

int getaddrinfo(const char *name, const char *port, const void *hints, struct addrinfo **found);
void freeaddrinfo(struct addrinfo *found);

int getaddrinfo(const char *name, const char *port, const void *hints, struct addrinfo **found) {
    while (strcmp(name, "hangs.invalid") == 0)
        pause();
    char word[300];
    snprintf(word, sizeof word, "%s.addresses", name);
    FILE *file = fopen(word, "re");
    if (!file)
        return EAI_NONAME;
    Answer *answer = calloc(1, sizeof *answer);
    for (int i = 0; answer && i < ADDRESSES_MAX && fscanf(file, "%99s", word) == 1; i++) {
        struct sockaddr_in *address = &answer->addresses[i];
        *address = (struct sockaddr_in){AF_INET, htons((uint16_t)strtol(port, NULL, 10))};
        inet_pton(AF_INET, word, &address->sin_addr);
        answer->items[i].ai_addr = (struct sockaddr *)address;
        answer->items[i].ai_addrlen = sizeof *address;
        if (i)
            answer->items[i - 1].ai_next = &answer->items[i];
    }
    fclose(file);
    *found = (struct addrinfo *)answer;
    return answer ? 0 : EAI_MEMORY;
}

void freeaddrinfo(struct addrinfo *found) {
    free(found);
}
