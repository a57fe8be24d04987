#include "auth/checker.h"

#include "auth/download.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/table.h"

#include <assert.h>
#include <stdlib.h>

/* Strangers and known credentials each have this many checks open at most. */
enum { CHECKS_OPEN_MAX = 64, SILENCES_UNTIL_DOWN = 5, BODY_READ_MAX = 64 * 1024 };

typedef struct {
    List queue;
    size_t open;
} Lane;

struct Checker {
    Transport *transport;
    const Ledger *ledger;
    CheckerAnswer answer;
    Table checks; /* those that may be joined, by credential */
    Lane strangers, known;
    size_t silences; /* checks in a row that got no answer at all */
    _Atomic Time log_gate;
};

/* It is queued while `link` is in its lane, and open while it has a download. */
typedef struct {
    TableNode node;
    List link, questions;
    Checker *checker;
    Lane *lane;
    Timer queue_timer;
    Time deadline;
    Download *download;
} Check;

Checker *checker_new(Transport *transport, const Ledger *ledger, CheckerAnswer answer) {
    Checker *checker = calloc(1, sizeof *checker);
    if (!checker || !table_init(&checker->checks)) {
        free(checker);
        return NULL;
    }
    checker->transport = transport;
    checker->ledger = ledger;
    checker->answer = answer;
    list_init(&checker->strangers.queue);
    list_init(&checker->known.queue);
    return checker;
}

void checker_free(Checker *checker) {
    assert(!checker || !checker->checks.count);
    if (checker)
        table_free(&checker->checks);
    free(checker);
}

static const Question *first_question(const Check *check) {
    return OWNER_OF(check->questions.next, Question, link);
}

static void conclude(Check *check, Reason fault, const json_t *claims) {
    if (table_find(&check->checker->checks, check->node.key) == &check->node)
        table_remove(&check->checker->checks, &check->node);
    list_remove(&check->link);
    timer_cancel(&check->queue_timer);
    check->checker->answer(&check->questions, fault, claims);
    free(check);
}

/* Lines of one name are joined, as HTTP allows. An empty header names nobody, so it is left out. */
static bool add_claim(json_t *claims, Text name, Text value) {
    Buffer lower = {0};
    Buffer joined = {0};
    buffer_add_lower(&lower, name);
    const char *key = buffer_string(&lower);
    const char *earlier = json_string_value(json_object_get(claims, key));
    buffer_format(&joined, "%s%s%.*s", earlier ? earlier : "", earlier ? ", " : "",
                  TEXT_ARGS(value));
    bool is_added = !lower.failed && !joined.failed &&
                    (!value.size || !json_object_set_new_nocheck(
                                        claims, key, json_stringn_nocheck(joined.at, joined.size)));
    buffer_free(&lower);
    buffer_free(&joined);
    return is_added;
}

static json_t *claims_of(Text block) {
    json_t *claims = json_object();
    for (Text name, value; claims && block_next(&block, &name, &value);) {
        if (!add_claim(claims, name, value)) {
            json_decref(claims);
            return NULL;
        }
    }
    return claims;
}

static void report_failure(Check *check, const DownloadResult *result) {
    const char *name = first_question(check)->config->section.name.at;
    metric_add(METRIC_AUTH_CHECK_FAILURES, 1);
    if (!log_is_due(&check->checker->log_gate))
        return;
    if (result->status)
        log_warning("auth %s: check_url answers %d", name, result->status);
    else
        log_warning("auth %s: check_url gives no answer: %s", name, result->error);
}

static void open_queued(Lane *lane);

static void on_download(void *owner, const DownloadResult *result) {
    Check *check = owner;
    Lane *lane = check->lane;
    int status = result->status;
    bool has_failed = !status || status_is_failure(status);
    json_t *claims = status / 100 == 2 ? claims_of(result->block) : NULL;
    if (has_failed)
        report_failure(check, result);
    check->checker->silences = status ? 0 : check->checker->silences + 1;
    lane->open--;
    conclude(check,
             has_failed          ? REASON_AUTH_CHECK_FAILED
             : status / 100 != 2 ? REASON_AUTH_REFUSED
             : claims            ? REASON_NONE
                                 : REASON_NO_MEMORY,
             claims);
    json_decref(claims);
    open_queued(lane);
}

/* It has what is left of its time, but a check that has queued for half of that is not sent. */
static void open_check(Check *check) {
    const Question *question = first_question(check);
    const AuthConfig *config = question->config;
    Buffer block = {0};
    credential_add_fields(&block, question->credential, config, question->request);
    DownloadOrder order = {config->check_url.at, config->ca_file.at, buffer_text(&block),
                           check->deadline - clock_now(), BODY_READ_MAX};
    timer_cancel(&check->queue_timer);
    if (!block.failed)
        check->download = download_start(check->checker->transport, &order, on_download, check);
    buffer_free(&block);
    if (!check->download) {
        conclude(check, REASON_NO_MEMORY, NULL);
        return;
    }
    metric_add(METRIC_AUTH_CHECKS, 1);
    check->lane->open++;
}

static void open_queued(Lane *lane) {
    for (List *link; lane->open < CHECKS_OPEN_MAX && (link = list_take(&lane->queue));)
        open_check(OWNER_OF(link, Check, link));
}

static void on_queue_timeout(void *check) {
    conclude(check, REASON_AUTH_BUSY, NULL);
}

static void refuse(Checker *checker, Question *question, Reason fault) {
    List alone;
    list_init(&alone);
    list_append(&alone, &question->link);
    checker->answer(&alone, fault, NULL);
}

bool checker_is_down(const Checker *checker) {
    return checker->silences >= SILENCES_UNTIL_DOWN;
}

/* A check that began before a write says nothing of a request that came after it. */
static Check *find_joinable(Checker *checker, const Credential *credential) {
    TableNode *node = table_find(&checker->checks, credential->key);
    Check *check = node ? OWNER_OF(node, Check, node) : NULL;
    if (!check || !credential_has_written(credential, checker->ledger, first_question(check)->tick))
        return check;
    table_remove(&checker->checks, node);
    return NULL;
}

void checker_ask(Checker *checker, Question *question) {
    Lane *lane = question->is_known ? &checker->known : &checker->strangers;
    question->tick = ledger_tick(checker->ledger);
    /* While the URL is down, one check at a time finds out. */
    if (checker_is_down(checker) && lane->open) {
        refuse(checker, question, REASON_AUTH_CHECK_FAILED);
        return;
    }
    Check *check = find_joinable(checker, question->credential);
    if (check) {
        list_append(&check->questions, &question->link);
        return;
    }
    check = malloc(sizeof *check);
    if (!check) {
        refuse(checker, question, REASON_NO_MEMORY);
        return;
    }
    *check = (Check){.node.key = question->credential->key,
                     .checker = checker,
                     .lane = lane,
                     .deadline = clock_now() + question->config->timeout};
    list_init(&check->questions);
    list_append(&check->questions, &question->link);
    list_append(&lane->queue, &check->link);
    table_add(&checker->checks, &check->node);
    timer_init(&check->queue_timer, transport_loop(checker->transport), on_queue_timeout, check);
    timer_set(&check->queue_timer, question->config->timeout / 2);
    open_queued(lane);
}
