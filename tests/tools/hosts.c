/* Preloaded in place of the system's resolver: every name has the addresses that the file "hosts"
 * lists at that moment. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>

typedef int Resolve(const char *, const char *, const struct addrinfo *, struct addrinfo **);

Resolve resolve __asm__("getaddrinfo");

int resolve(const char *name, const char *port, const struct addrinfo *hints,
            struct addrinfo **found) {
    Resolve *parse = (Resolve *)dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    struct addrinfo **last = found;
    FILE *file = fopen("hosts", "re");
    char address[64];
    while (file && fscanf(file, "%63s", address) == 1 && parse(address, port, &numeric, last) == 0)
        last = &(*last)->ai_next;
    if (file)
        fclose(file);
    return last == found ? EAI_NONAME : 0;
}
