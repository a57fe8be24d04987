#include "base/version.h"
#include "cli/commands.h"
#include "daemon/daemon.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, OVERRIDES_MAX = 64, FIRST_SETTING_FLAG = 256 };

static const char usage[] =
    "Usage: corral [OPTION]...\n"
    "       corral purge|explain|list|tail|advise --help\n"
    "\n"
    "A caching reverse proxy that sends a slow API one fetch per key.\n"
    "\n"
    "  -c FILE         the conf file; flags override it\n"
    "  --upstream URL  the API; alone, this is a whole configuration\n"
    "  --listen ADDR   where clients connect (127.0.0.1:8080)\n"
    "  --admin ADDR    where metrics and the status page are (127.0.0.1:9145)\n"
    "  --redis URL     share entries, leases and purges through this Redis\n"
    "  --workers N     threads that serve clients (one for each CPU)\n"
    "  --ttl DURATION  the lifetime of responses whose origin states none\n"
    "  -t              check the configuration, and exit\n"
    "  -T              print the settings in force with secrets hidden, and exit\n"
    "  -v              print the version\n"
    "  -h              print this help\n";

static const Override setting_flags[] = {
    {"--upstream", "upstream default", "url"},
    {"--listen", "server", "listen"},
    {"--admin", "admin", "listen"},
    {"--redis", "redis", "url"},
    {"--workers", "server", "workers"},
    {"--ttl", "route /", "ttl"},
};

typedef struct {
    ConfigSource source;
    Override overrides[OVERRIDES_MAX];
    int action; /* the letter of its flag, or 0 to run */
} Flags;

static bool read_flags(Flags *flags, int count, char **arguments) {
    struct option options[COUNT(setting_flags) + 3] = {{"help", no_argument, NULL, 'h'},
                                                       {"version", no_argument, NULL, 'v'}};
    for (size_t i = 0; i < COUNT(setting_flags); i++)
        options[i + 2] = (struct option){setting_flags[i].flag + 2, required_argument, NULL,
                                         FIRST_SETTING_FLAG + (int)i};
    ConfigSource *source = &flags->source;
    source->overrides = flags->overrides;
    for (int option; (option = getopt_long(count, arguments, "c:tTvh", options, NULL)) != -1;) {
        if (option == '?' || source->override_count == OVERRIDES_MAX)
            return false;
        if (option >= FIRST_SETTING_FLAG) {
            flags->overrides[source->override_count] = setting_flags[option - FIRST_SETTING_FLAG];
            flags->overrides[source->override_count++].value = optarg;
        } else if (option == 'c') {
            source->file = optarg;
        } else {
            flags->action = option;
        }
    }
    if (optind < count && text_like_any(text_of(arguments[optind]), "reload stop"))
        fputs("to reload a running corral, send it SIGHUP; to stop it, SIGTERM\n", stderr);
    else if (optind < count)
        fprintf(stderr, "unexpected argument \"%s\"; a conf file goes after -c\n",
                arguments[optind]);
    return optind == count;
}

static int check(Config *config, bool prints) {
    Buffer out = {0};
    if (daemon_check(config) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    if (prints)
        config_print(config, &out);
    fputs(prints ? buffer_string(&out) : "the configuration is good\n", stdout);
    buffer_free(&out);
    return EXIT_SUCCESS;
}

int main(int count, char **arguments) {
    static Flags flags;
    if (count > 1 && text_like_any(text_of(arguments[1]), "purge explain list tail advise"))
        return command_run(count - 1, arguments + 1);
    if (!read_flags(&flags, count, arguments)) {
        fputs("Run \"corral -h\" for help.\n", stderr);
        return EXIT_USAGE;
    }
    if (flags.action == 'h' || flags.action == 'v') {
        fputs(flags.action == 'h' ? usage : "corral " CORRAL_VERSION "\n", stdout);
        return EXIT_SUCCESS;
    }
    Buffer errors = {0};
    Config *config = config_load(&flags.source, &errors);
    fputs(buffer_string(&errors), stderr);
    buffer_free(&errors);
    if (!config)
        return EXIT_FAILURE;
    return flags.action ? check(config, flags.action == 'T') : daemon_run(&flags.source, config);
}
