#include "base/version.h"
#include "cli/commands.h"
#include "daemon/control.h"
#include "daemon/daemon.h"
#include "daemon/preflight.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, OVERRIDES_MAX = 64, FIRST_SETTING_FLAG = 256 };

static const char usage[] =
    "Usage: corral [OPTION]...\n"
    "       corral purge|explain|list|tail|advise --help\n"
    "       corral reload|upgrade PID\n"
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
    if (optind < count && text_like_any(text_of(arguments[optind]), "stop restart"))
        fputs("to stop a running corral, send it SIGTERM; to restart it, run \"corral upgrade "
              "PID\"\n",
              stderr);
    else if (optind < count)
        fprintf(stderr, "unexpected argument \"%s\"; a conf file goes after -c\n",
                arguments[optind]);
    return optind == count;
}

static int check(const ConfigSource *source, bool prints) {
    Buffer text = {0};
    Config *config = preflight_load(source, &text);
    fputs(buffer_string(&text), stderr);
    buffer_clear(&text);
    bool is_good = config && preflight_check(config);
    if (is_good && prints)
        config_print(config, &text);
    if (is_good)
        fputs(prints ? buffer_string(&text) : "the configuration is good\n", stdout);
    buffer_free(&text);
    config_release(config);
    return is_good ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int count, char **arguments) {
    static Flags flags;
    if (count > 1 && text_like_any(text_of(arguments[1]), "purge explain list tail advise"))
        return command_run(count - 1, arguments + 1);
    if (count > 1 && text_like_any(text_of(arguments[1]), "reload upgrade"))
        return control_run(count - 1, arguments + 1);
    if (!read_flags(&flags, count, arguments)) {
        fputs("Run \"corral -h\" for help.\n", stderr);
        return EXIT_USAGE;
    }
    if (flags.action == 'h' || flags.action == 'v') {
        fputs(flags.action == 'h' ? usage : "corral " CORRAL_VERSION "\n", stdout);
        return EXIT_SUCCESS;
    }
    return flags.action ? check(&flags.source, flags.action == 'T')
                        : daemon_run(&flags.source, arguments);
}
