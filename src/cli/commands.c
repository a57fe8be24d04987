#include "cli/commands.h"

#include "cli/command.h"
#include "config/config.h"
#include "origin/transport.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, OPTIONS_MAX = 5, FIRST_OPTION = 256 };

/* Each option sets a member of the call's body. */
typedef struct {
    const char *name, *value, *member, *help; /* with no value, it is a switch */
    char letter;
    bool is_list;
} Option;

typedef struct {
    const char *name, *operands, *summary;
    int (*run)(const Command *command);
    Option operand, options[OPTIONS_MAX];
} Kind;

static const Kind kinds[] = {
    {"purge",
     " [URL]...",
     "Removes entries, on every instance.",
     command_purge,
     {.value = "", .member = "urls", .is_list = true},
     {{"tag", "TAG", "tags", "the entries with this tag", .is_list = true},
      {"prefix", "PREFIX", "prefixes", "the URLs that start so", .is_list = true},
      {"all", NULL, "all", "everything"},
      {"soft", NULL, "soft", "mark stale instead of removing"}}},
    {"explain",
     " URL",
     "Shows what corral would do with a request, and why.",
     command_explain,
     {.value = "", .member = "url"},
     {{"header", "'NAME: VALUE'", "headers", "a header of the request", 'H', true},
      {"method", "METHOD", "method", "its method (GET, or POST with a body)", 'X'},
      {"body", "TEXT", "body", "its body", 'd'}}},
    {"list",
     "",
     "Lists the entries in this instance's memory.",
     command_list,
     {0},
     {{"prefix", "PREFIX", "prefix", "only the URLs that start so"},
      {"tag", "TAG", "tag", "only the entries with this tag"}}},
    {"tail",
     "",
     "Shows requests as they end, until it is interrupted.",
     command_tail,
     {0},
     {{"path", "PREFIX", "path", "only the paths that start so"},
      {"outcome", "LIST", "outcome", "only these outcomes, such as miss,pass"},
      {"reason", "LIST", "reason", "only these reasons, such as credentials"}}},
    {"advise",
     "",
     "Watches the traffic, and prints routes to append to the conf.",
     command_advise,
     {0},
     {{"for", "DURATION", "for", "how long to watch (10m); Ctrl-C ends it early"},
      {"last", NULL, "last", "follow the latest watch, and start none"}}},
};

typedef struct {
    const Kind *kind;
    Command command;
    bool wants_help;
    const char *file, *address;
} Order;

static void print_usage(const Kind *kind, FILE *out) {
    fprintf(out, "Usage: corral %s [OPTION]...%s\n\n%s\n\n", kind->name, kind->operands,
            kind->summary);
    for (const Option *option = kind->options; option->name; option++) {
        int width = option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "  ");
        width += fprintf(out, "--%s %s", option->name, option->value ? option->value : "");
        fprintf(out, "%*s%s\n", 30 - width, "", option->help);
    }
    if (kind->run != command_purge)
        fputs("  --json                      print JSON\n", out);
    fputs("  -c FILE                     take the admin address and token from this conf file\n"
          "  --admin ADDR                the admin address (127.0.0.1:9145)\n\n"
          "The token may also be given in CORRAL_TOKEN.\n",
          out);
}

static bool set_member(json_t *body, const Option *option, const char *text) {
    json_t *old = json_object_get(body, option->member);
    if (!option->member || (old && option->value && !option->is_list))
        return false;
    json_t *value = option->value ? json_string(text) : json_true();
    if (old && option->is_list)
        return json_array_append_new(old, value) == 0;
    return json_object_set_new(body, option->member,
                               option->is_list ? json_pack("[o]", value) : value) == 0;
}

static bool take_option(Order *order, int code) {
    const Option *options = order->kind->options;
    for (int i = 0; options[i].name; i++)
        if (code == FIRST_OPTION + i || code == options[i].letter)
            return set_member(order->command.body, &options[i], optarg);
    if (code == 'c')
        order->file = optarg;
    if (code == 'a')
        order->address = optarg;
    order->wants_help |= code == 'h';
    order->command.prints_json |= code == 'j';
    return char_is_one_of((char)code, order->kind->run == command_purge ? "cah" : "cahj");
}

static bool read_order(Order *order, int count, char **arguments) {
    const Kind *kind = order->kind;
    json_t *body = order->command.body;
    struct option options[OPTIONS_MAX + 3] = {{"admin", required_argument, NULL, 'a'},
                                              {"json", no_argument, NULL, 'j'},
                                              {"help", no_argument, NULL, 'h'}};
    for (int i = 0; kind->options[i].name; i++)
        options[i + 3] = (struct option){kind->options[i].name,
                                         kind->options[i].value ? required_argument : no_argument,
                                         NULL, FIRST_OPTION + i};
    for (int code; (code = getopt_long(count, arguments, "c:H:X:d:h", options, NULL)) != -1;)
        if (!take_option(order, code))
            return false;
    for (int i = optind; i < count; i++)
        if (!kind->operand.member || !set_member(body, &kind->operand, arguments[i]))
            return false;
    return !kind->operand.member ||
           (kind->operand.is_list ? json_object_size(body) : optind < count);
}

static int run_order(Order *order, const Config *config) {
    const Words *listen = config ? &config->admin.listen : &(Words){&TEXT("127.0.0.1:9145"), 1};
    if (!order->address && !listen->count) {
        fprintf(stderr, "%s: the admin listener is off\n", order->file);
        return EXIT_FAILURE;
    }
    Call *call = &order->command.call;
    *call = (Call){.address = order->address ? text_of(order->address) : listen->items[0],
                   .token = text_of(getenv("CORRAL_TOKEN"))};
    if (config && !call->token.size)
        call->token = config->admin.token;
    return transport_prepare() ? order->kind->run(&order->command) : EXIT_FAILURE;
}

int command_run(int count, char **arguments) {
    Order order = {kinds, .command.body = json_object()};
    Buffer errors = {0};
    Config *config = NULL;
    int status = EXIT_FAILURE;
    while (order.kind < kinds + COUNT(kinds) - 1 &&
           !text_like(text_of(arguments[0]), text_of(order.kind->name)))
        order.kind++;
    if (!read_order(&order, count, arguments) || order.wants_help) {
        print_usage(order.kind, order.wants_help ? stdout : stderr);
        status = order.wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    } else if (order.file &&
               !(config = config_load(&(ConfigSource){order.file, .only_admin = true}, &errors))) {
        fputs(buffer_string(&errors), stderr);
    } else {
        status = run_order(&order, config);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("cannot write the output\n", stderr);
        status = EXIT_FAILURE;
    }
    config_release(config);
    buffer_free(&errors);
    json_decref(order.command.body);
    return status;
}
