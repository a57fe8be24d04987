/* The auth thread, and which authenticator serves each [auth] section of each config. */
#include "auth/auth.h"

#include "auth/authenticator.h"
#include "auth/keys.h"
#include "config/settings.h"

#include <stdlib.h>

#define SWEEP_INTERVAL SECOND

/* Once the thread runs, the lists are its own. */
struct Auth {
    const Ledger *ledger;
    Loop *loop;
    Transport *transport;
    bool is_running;
    List attachments;
    Timer sweep_timer;
};

/* A config is held until nobody else holds it, since until then a request may still be judged. */
typedef struct {
    List link;
    Config *config;
} Attachment;

static void report(Buffer *errors, const Config *config, const AuthConfig *section,
                   const char *name, const char *fault) {
    const Setting *setting = setting_find(SECTION_AUTH, text_of(name));
    buffer_format(errors, "%s:%d: %s: %s\n", config->file.size ? config->file.at : "conf",
                  section->section.lines[setting - section_info[SECTION_AUTH]->settings], name,
                  fault);
}

static json_t *read_keys(const AuthConfig *section, const char **fault) {
    *fault = NULL;
    if (section->secret.size)
        return keys_from_secret(section->secret, section->algorithm, fault);
    return section->key_file.size ? keys_from_file(section->key_text, section->algorithm, fault)
                                  : NULL;
}

bool auth_check_config(const Config *config, Buffer *errors) {
    bool is_good = true;
    for (size_t i = 0; i < config->auth_count; i++) {
        const AuthConfig *section = config->auths[i];
        const char *fault;
        json_decref(read_keys(section, &fault));
        if (fault)
            report(errors, config, section, section->secret.size ? "secret" : "key_file", fault);
        is_good &= !fault;
    }
    return is_good;
}

static bool is_same_section(const AuthConfig *a, const AuthConfig *b) {
    return key_equal(a->identity, b->identity) && text_equal(a->section.name, b->section.name) &&
           text_equal(a->ca_file, b->ca_file) && a->jwks_refresh == b->jwks_refresh &&
           a->check_ttl == b->check_ttl && a->timeout == b->timeout &&
           a->max_verdicts == b->max_verdicts;
}

static Authenticator *find_authenticator(Auth *auth, const AuthConfig *section) {
    LIST_EACH (link, &auth->attachments) {
        const Config *config = OWNER_OF(link, Attachment, link)->config;
        for (size_t i = 0; i < config->auth_count; i++)
            if (is_same_section(config->auths[i], section))
                return config->auths[i]->authenticator;
    }
    return NULL;
}

/* For a config that is not among the attachments. */
static void release_authenticators(Auth *auth, const Config *config) {
    for (size_t i = 0; i < config->auth_count; i++) {
        AuthConfig *section = config->auths[i];
        if (section->authenticator && !find_authenticator(auth, section))
            authenticator_free(section->authenticator);
        section->authenticator = NULL;
    }
}

static void sweep(void *owner) {
    Auth *auth = owner;
    List unused;
    list_init(&unused);
    LIST_EACH (link, &auth->attachments) {
        const Config *config = OWNER_OF(link, Attachment, link)->config;
        if (config->holders > 1)
            continue;
        list_remove(link);
        list_append(&unused, link);
        release_authenticators(auth, config);
    }
    for (List *link; (link = list_take(&unused));) {
        Attachment *attachment = OWNER_OF(link, Attachment, link);
        config_release(attachment->config);
        free(attachment);
    }
    if (!list_is_empty(&auth->attachments))
        timer_set(&auth->sweep_timer, SWEEP_INTERVAL);
}

static bool words_equal(const Words *a, const Words *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

static void list_share_by(const Route *route) {
    AuthConfig *section = (AuthConfig *)route->auth;
    for (size_t i = 0; i < section->share_list_count; i++)
        if (words_equal(section->share_lists[i], &route->share_by))
            return;
    if (section->share_list_count < SHARE_LISTS_MAX)
        section->share_lists[section->share_list_count++] = &route->share_by;
}

typedef struct {
    Auth *auth;
    Config *config;
    bool is_done;
} Attaching;

static bool give_authenticator(Auth *auth, AuthConfig *section) {
    const char *fault;
    section->authenticator = find_authenticator(auth, section);
    if (!section->authenticator) {
        json_t *keys = read_keys(section, &fault);
        section->authenticator =
            fault ? NULL : authenticator_new(auth->transport, auth->ledger, section, keys);
    }
    return section->authenticator;
}

static void attach(void *owner) {
    Attaching *attaching = owner;
    Auth *auth = attaching->auth;
    Config *config = attaching->config;
    Attachment *attachment = calloc(1, sizeof *attachment);
    attaching->is_done = attachment;
    for (size_t i = 0; attaching->is_done && i < config->auth_count; i++)
        attaching->is_done = give_authenticator(auth, config->auths[i]);
    if (!attaching->is_done) {
        release_authenticators(auth, config);
        free(attachment);
        return;
    }
    for (size_t i = 0; i < config->route_count; i++)
        if (config->routes[i]->auth)
            list_share_by(config->routes[i]);
    attachment->config = config_hold(config);
    list_append(&auth->attachments, &attachment->link);
    sweep(auth);
}

Auth *auth_new(const Ledger *ledger) {
    Auth *auth = calloc(1, sizeof *auth);
    if (auth) {
        auth->ledger = ledger;
        list_init(&auth->attachments);
    }
    return auth;
}

/* A step that failed is tried again at the next reload. */
static bool start_thread(Auth *auth) {
    if (!auth->loop && (auth->loop = loop_new()))
        timer_init(&auth->sweep_timer, auth->loop, sweep, auth);
    if (auth->loop && !auth->transport)
        auth->transport = transport_new(auth->loop);
    if (auth->transport && !auth->is_running)
        auth->is_running = loop_start(auth->loop, "auth");
    return auth->is_running;
}

bool auth_attach(Auth *auth, Config *config, Buffer *errors) {
    Attaching attaching = {auth, config};
    if (!config->auth_count)
        return true;
    if (!auth_check_config(config, errors))
        return false;
    if (start_thread(auth))
        loop_call(auth->loop, attach, &attaching);
    if (!attaching.is_done)
        buffer_add(errors, TEXT("out of memory, threads or descriptors\n"));
    return attaching.is_done;
}

void auth_stop(Auth *auth) {
    if (auth->is_running)
        loop_stop(auth->loop);
    auth->is_running = false;
}
