#include "cli/commands.h"

#include "cli/admin_client.h"
#include "config/config.h"
#include "origin/transport.h"

#include <getopt.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: corral purge [OPTION]... [URL]...\n"
    "       corral explain [OPTION]... URL\n"
    "\n"
    "  -c FILE          take the admin address and token from this conf file\n"
    "  --admin ADDR     the admin address (127.0.0.1:9145)\n"
    "  --tag TAG        purge: the entries with this tag\n"
    "  --prefix PREFIX  purge: the URLs that start so\n"
    "  --all            purge: everything\n"
    "  --soft           purge: mark stale instead of removing\n"
    "  -H 'NAME: VALUE' explain: a header of the request\n"
    "\n"
    "The token may also be given in CORRAL_TOKEN.\n";

typedef struct {
    bool is_purge, wants_help;
    const char *file, *address;
    json_t *body;
} Order;

static bool append(json_t *body, const char *name, const char *value) {
    if (!json_object_get(body, name))
        json_object_set_new(body, name, json_array());
    return json_array_append_new(json_object_get(body, name), json_string(value)) == 0;
}

static bool take_option(Order *order, int option) {
    switch (option) {
    case 'c':
        return (order->file = optarg);
    case 'a':
        return (order->address = optarg);
    case 'h':
        return (order->wants_help = true);
    case 'H':
        return !order->is_purge && append(order->body, "headers", optarg);
    case 't':
    case 'p':
        return order->is_purge && append(order->body, option == 't' ? "tags" : "prefixes", optarg);
    case 'A':
    case 's':
        return order->is_purge &&
               json_object_set_new(order->body, option == 'A' ? "all" : "soft", json_true()) == 0;
    default:
        return false;
    }
}

static bool read_order(Order *order, int count, char **arguments) {
    static const struct option options[] = {{"admin", required_argument, NULL, 'a'},
                                            {"tag", required_argument, NULL, 't'},
                                            {"prefix", required_argument, NULL, 'p'},
                                            {"all", no_argument, NULL, 'A'},
                                            {"soft", no_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(count, arguments, "c:H:h", options, NULL)) != -1;)
        if (!take_option(order, option))
            return false;
    if (!order->is_purge)
        return optind + 1 == count &&
               json_object_set_new(order->body, "url", json_string(arguments[optind])) == 0;
    for (int i = optind; i < count; i++)
        if (!append(order->body, "urls", arguments[i]))
            return false;
    return json_object_size(order->body) > 0;
}

static void print_members(json_t *answer) {
    const char *name;
    json_t *value;
    json_object_foreach(answer, name, value) {
        printf("%-20s", name);
        if (json_is_string(value))
            fputs(json_string_value(value), stdout);
        else
            json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
        putchar('\n');
    }
}

static int report(const Order *order, const Call *call, int status, Buffer *body) {
    json_t *answer = json_loads(buffer_string(body), 0, NULL);
    const char *error = json_string_value(json_object_get(answer, "error"));
    bool is_done = answer && status / 100 == 2;
    if (!status)
        fprintf(stderr, "cannot reach corral's admin listener at %s: %s\n", call->address.at,
                buffer_string(body));
    else if (!is_done)
        fprintf(stderr, "%s answered %d: %s\n", call->address.at, status,
                error ? error : "it is not corral's admin listener");
    else if (order->is_purge)
        puts(status == 200 ? "purged"
                           : "purged on this instance; the fleet follows when Redis returns");
    else
        print_members(answer);
    json_decref(answer);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int send_order(const Order *order, const Config *config) {
    const Words *listen = config ? &config->admin.listen : &(Words){&TEXT("127.0.0.1:9145"), 1};
    if (!order->address && !listen->count) {
        fprintf(stderr, "%s: the admin listener is off\n", order->file);
        return EXIT_FAILURE;
    }
    char *json = json_dumps(order->body, 0);
    Call call = {.address = order->address ? text_of(order->address) : listen->items[0],
                 .path = order->is_purge ? "/purge" : "/explain",
                 .token = text_of(getenv("CORRAL_TOKEN")),
                 .json = json};
    if (config && !call.token.size)
        call.token = config->admin.token;
    Buffer body = {0};
    int status =
        report(order, &call, json && transport_prepare() ? call_make(&call, &body) : 0, &body);
    buffer_free(&body);
    free(json);
    return status;
}

int command_run(int count, char **arguments) {
    Order order = {.is_purge = strcmp(arguments[0], "purge") == 0, .body = json_object()};
    Buffer errors = {0};
    Config *config = NULL;
    int status = EXIT_FAILURE;
    if (!read_order(&order, count, arguments) || order.wants_help) {
        fputs(usage, order.wants_help ? stdout : stderr);
        status = order.wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    } else if (order.file &&
               !(config = config_load(&(ConfigSource){order.file, .only_admin = true}, &errors))) {
        fputs(buffer_string(&errors), stderr);
    } else {
        status = send_order(&order, config);
    }
    config_release(config);
    buffer_free(&errors);
    json_decref(order.body);
    return status;
}
