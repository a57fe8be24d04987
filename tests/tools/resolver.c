/* Preloaded in place of the system's resolver: "hangs.invalid" never resolves, and any other name
 * fails. */
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int resolve(const char *name) __asm__("getaddrinfo");

int resolve(const char *name) {
    while (strcmp(name, "hangs.invalid") == 0)
        pause();
    return EAI_NONAME;
}
