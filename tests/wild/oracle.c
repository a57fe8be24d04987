#include "wild/oracle.h"

#include "wild/api.h"
#include "wild/body.h"

/* One answer under judgement. */
typedef struct {
    const Trace *trace;
    const Shape *shape;
    int number;
    const Step *step;
    const Act *act;
    Message answer;
    const Visit *head, *body; /* they differ if a 304 has renewed the body */
    Finding *findings;
} Trial;

static void find_if(const Trial *trial, bool is_so, Flaw flaw, const char *detail) {
    if (is_so && !trial->findings[flaw].detail)
        trial->findings[flaw] =
            (Finding){format("step %d: %s", trial->number, detail), trial->step->url};
}

static bool is_own(const Trial *trial, const Visit *visit) {
    return visit->step == trial->number;
}

static bool names_another_etag(const Visit *visit) {
    return visit->status == 304 && visit->mood.confirms == CONFIRMS_ANOTHER_ETAG;
}

/* Whether the origin had given cause for an error, or for a stale answer in place of one. */
static bool has_origin_failed(const Trial *trial) {
    for (int i = 1; i <= trial->trace->visit_count; i++) {
        const Visit *visit = &trial->trace->visits[i];
        if (visit->url == trial->step->url && visit->began < trial->act->ended &&
            (!visit->is_write || is_own(trial, visit)) &&
            (visit->status >= 429 || visit->mood.ending || names_another_etag(visit)))
            return true;
    }
    return false;
}

/* Those who pass auth with the same number share entries. 0 for whoever fails it. */
static int group_of(const Shape *shape, int token) {
    const int groups[] = {1, wild_tenant_of(token), token};
    return token <= 0 || token == TOKEN_FORGED || token == TOKEN_EXPIRED ? 0
                                                                         : groups[shape->share_by];
}

static bool differs_in(const Trial *trial, const Visit *visit, Trait trait) {
    int theirs = visit->traits.of[trait];
    int ours = trial->step->traits.of[trait];
    if (trait == TRAIT_TOKEN && trial->shape->auth)
        return group_of(trial->shape, theirs) != group_of(trial->shape, ours);
    return theirs != ours;
}

static void check_auth(const Trial *trial, const Visit *visit) {
    int token = trial->step->traits.of[TRAIT_TOKEN];
    bool has_expired = trial->shape->auth == AUTH_BY_JWT && token == TOKEN_EXPIRING &&
                       trial->act->began > wild_token_expiry();
    find_if(trial, has_expired || !group_of(trial->shape, token), FLAW_UNADMITTED, "it used it");
    find_if(trial, !group_of(trial->shape, visit->traits.of[TRAIT_TOKEN]), FLAW_UNADMITTED,
            format("visit %d filled it", visit->number));
    find_if(trial, visit->status == 401 || visit->status == 403, FLAW_UNSHAREABLE, "a refusal");
}

/* Whether a 304 between the body and its latest head said public. */
static bool was_made_public(const Trial *trial) {
    const Visit *body = trial->body;
    for (const Visit *visit = body + 1; visit < trial->head; visit++)
        if (visit->status == 304 && visit->mood.is_public && !names_another_etag(visit) &&
            visit->url == body->url &&
            (visit->asks_about == body->number || visit->asks_since == body->version))
            return true;
    return false;
}

/* RFC 9111 3, 3.5 and 4.1, for a visit that another client's request made. */
static void check_sharing(const Trial *trial, const Visit *visit) {
    const Shape *shape = trial->shape;
    const Mood *mood = &visit->mood;
    bool is_renewed = trial->head != trial->body;
    /* Anyone may revalidate a body that has become public. The head that results is judged by its
     * own Cache-Control, or if it has none, by the earlier one. */
    bool is_public =
        trial->body->mood.is_public || trial->head->mood.is_public ||
        ((visit == trial->body || mood->life == LIFE_UNSTATED) && was_made_public(trial));
    unsigned must_match = mood->vary | (is_public ? 0 : BIT(CREDENTIAL_COUNT) - 1) |
                          (shape->keys_on_token || shape->auth ? BIT(TRAIT_TOKEN) : 0);
    find_if(trial,
            mood->life == LIFE_PRIVATE || mood->life == LIFE_NO_STORE || mood->vary & VARY_STAR ||
                visit->is_write ||
                (visit == trial->body && mood->sets_cookie && !shape->strips_cookies) ||
                (!is_renewed && mood->life == LIFE_UNSTATED && !shape->has_ttl),
            FLAW_UNSHAREABLE, format("that of visit %d", visit->number));
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++) {
        bool is_narrowed = mood->vary & ~trial->head->mood.vary & BIT(trait);
        Flaw of_user = is_narrowed ? FLAW_OTHER_USER_AFTER_304 : FLAW_OTHER_USER;
        Flaw of_variant = is_narrowed ? FLAW_OTHER_VARIANT_AFTER_304 : FLAW_OTHER_VARIANT;
        find_if(trial, (must_match & BIT(trait)) && differs_in(trial, visit, trait),
                (int)trait < CREDENTIAL_COUNT ? of_user : of_variant,
                format("visit %d had another %s", visit->number, wild_trait_names[trait]));
    }
    if (shape->auth)
        check_auth(trial, visit);
}

/* An answer that needs revalidation may serve those who waited for it. But once its own client has
 * all of it, nobody can still join. */
static void check_revalidation(const Trial *trial) {
    const Visit *head = trial->head;
    if (head->step == NO_STEP ||
        (head->mood.life != LIFE_NO_CACHE && head->mood.life != LIFE_MUST_REVALIDATE))
        return;
    const Act *first = &trial->trace->acts[head->step];
    find_if(trial,
            first->ended && first->ended < trial->act->began && first->answer.is_whole &&
                first->answer.status == 200 && first->answer.size &&
                wild_visit_in(trial->trace, first->answer, "X-Visit") == head,
            FLAW_UNVALIDATED, format("that of visit %d", head->number));
}

static void check_permission(const Trial *trial) {
    const Visit *cookie = wild_visit_in(trial->trace, trial->answer, "Set-Cookie");
    int site = trial->shape->echoes_site ? trial->step->traits.of[TRAIT_SITE] : 0;
    const char *allowed = header(trial->answer, "Access-Control-Allow-Origin");
    find_if(trial, cookie && !is_own(trial, cookie), FLAW_OTHER_COOKIE, "see its answer");
    find_if(trial, strcmp(allowed, wild_trait_text(TRAIT_SITE, site)) != 0, FLAW_OTHER_SITE,
            format("\"%s\"", allowed));
    find_if(trial, names_another_etag(trial->head), FLAW_OTHER_ETAG,
            format("visit %d", trial->head->number));
    if (!is_own(trial, trial->body))
        check_sharing(trial, trial->body);
    if (!is_own(trial, trial->head)) {
        check_sharing(trial, trial->head);
        check_revalidation(trial);
    }
}

static bool is_gzip(const Trial *trial) {
    return strcmp(header(trial->answer, "Content-Encoding"), "gzip") == 0;
}

/* RFC 9110 13.1. */
static bool is_held(const Trial *trial) {
    const Visit *held = &trial->trace->visits[trial->act->held];
    if (strstr(trial->act->sent, "If-Modified-Since"))
        return trial->body->mood.validator == BY_DATE && trial->body->version <= held->version;
    return trial->body == held;
}

static void check_question(const Trial *trial) {
    const Step *step = trial->step;
    const Visit *body = trial->body;
    const Visit *tagged = wild_visit_in(trial->trace, trial->answer, "ETag");
    int status = trial->answer.status;
    bool may_be_part = step->range && strcmp(step->method, "GET") == 0 &&
                       (!trial->act->held || (is_held(trial) && !strstr(trial->act->sent, "W/")));
    bool may_be_unchanged = trial->act->held && !step->range && is_held(trial);
    bool fits = status == body->status || (body->status == 200 && status == 206 && may_be_part) ||
                (body->status == 200 && status == 304 && may_be_unchanged);
    find_if(trial, body->url != step->url || trial->head->url != step->url, FLAW_OTHER_QUESTION,
            "another URL");
    find_if(trial, !fits || (status == 206 && !may_be_part && !step->traits.of[TRAIT_ROWS]),
            FLAW_OTHER_QUESTION, format("a %d, made of a %d", status, body->status));
    find_if(trial, body->status < 300 && differs_in(trial, body, TRAIT_ROWS), FLAW_OTHER_QUESTION,
            "other rows");
    find_if(trial, is_gzip(trial) && !step->accepts_gzip, FLAW_OTHER_QUESTION, "gzip, unasked");
    find_if(trial, tagged && tagged != body && !names_another_etag(trial->head),
            FLAW_OTHER_QUESTION, "another body's ETag");
}

static bool are_equal(Text a, Text b) {
    return a.size == b.size && memcmp(a.at, b.at, a.size) == 0;
}

static bool is_right_part(const Trial *trial, Text got, Text plain) {
    const char *range = header(trial->answer, "Content-Range");
    const char *slash = strchr(range, '/');
    /* Only corral knows the bytes of its own compression. */
    bool is_known = !is_gzip(trial) || trial->body->is_gzip;
    Text whole = is_gzip(trial) ? wild_gzip(plain) : plain;
    size_t size = is_known || !slash ? whole.size : strtoul(slash + 1, NULL, 10);
    Span span = wild_range_span(trial->step, size);
    const char *expected = format("bytes %zu-%zu/%zu", span.from, span.from + span.size - 1, size);
    return strcmp(range, expected) == 0 && got.size == span.size &&
           (!is_known || are_equal(got, (Text){whole.at + span.from, span.size}));
}

static void check_body(const Trial *trial) {
    Message answer = trial->answer;
    Text got = {answer.body, answer.size};
    Text plain = wild_body(trial->body);
    const char *length = header(answer, "Content-Length");
    const char *detail = format("that of visit %d", trial->body->number);
    if (!answer.is_whole)
        find_if(trial, trial->step->patience < LEAVES_AT_ONCE && !trial->body->mood.ending,
                FLAW_NEEDLESS_FAILURE, "its body was cut");
    else if (answer.status == 304)
        find_if(trial, got.size, FLAW_WRONG_BODY, detail);
    else if (strcmp(trial->step->method, "HEAD") == 0)
        find_if(trial,
                got.size || (*length && !is_gzip(trial) && answer.status != 206 &&
                             strtoul(length, NULL, 10) != plain.size),
                FLAW_WRONG_BODY, detail);
    else if (answer.status == 206 && trial->step->range)
        find_if(trial, !is_right_part(trial, got, plain), FLAW_WRONG_BODY, detail);
    else
        find_if(trial, !are_equal(is_gzip(trial) ? wild_gunzip(got, plain.size) : got, plain),
                FLAW_WRONG_BODY, detail);
}

static bool has_changed(const Trace *trace, int number, int url) {
    return trace->acts[number].made_version &&
           (wild_urls_changed(&trace->plan->shape, &trace->plan->steps[number]) & BIT(url));
}

static bool commits_late(const Step *step) {
    return step->kind == STEP_WRITE && step->mood.commit == COMMITS_AFTERWARDS;
}

/* A write without a whole answer is purged again later. After a whole one, nobody can know of a
 * commit. */
int wild_version_owed(const Trace *trace, const Step *read) {
    int owed = 0;
    for (int i = 0; i < trace->plan->step_count; i++) {
        const Step *step = &trace->plan->steps[i];
        if (has_changed(trace, i, read->url) && (!commits_late(step) || step->mood.ending) &&
            (trace->plan->shape.has_redis || step->instance == read->instance))
            owed = MAX(owed, trace->acts[i].made_version);
    }
    return owed;
}

static void check_purges(const Trial *trial) {
    const Trace *trace = trial->trace;
    for (int i = 0; i < trace->plan->step_count; i++) {
        const Step *step = &trace->plan->steps[i];
        const Act *act = &trace->acts[i];
        int instance = trial->step->instance;
        Time arrived = step->instance == instance ? act->ended : act->spread[instance];
        if (!has_changed(trace, i, trial->step->url) || commits_late(step) || !arrived ||
            arrived >= trial->act->began || trial->body->version >= act->made_version)
            continue;
        const char *detail = format("it got version %d, after step %d had made version %d",
                                    trial->body->version, i, act->made_version);
        if (step->kind == STEP_PURGE)
            find_if(trial, !step->is_soft, FLAW_LOST_PURGE, detail);
        else if (act->answer.is_whole && act->answer.status == 200)
            find_if(trial, true, FLAW_LOST_WRITE, detail);
        else if (act->answer.is_whole || step->patience < LEAVES_AT_ONCE)
            /* The old body stays, for when the origin fails. */
            find_if(trial, !has_origin_failed(trial), FLAW_LOST_FAILED_WRITE, detail);
    }
}

/* What the step's request did at the origin, whatever its client then got. */
static void check_visits(const Trial *trial) {
    const Step *step = trial->step;
    int count = 0;
    for (int i = 1; i <= trial->trace->visit_count; i++) {
        const Visit *visit = &trial->trace->visits[i];
        if (!is_own(trial, visit))
            continue;
        count++;
        find_if(trial,
                visit->traits.of[TRAIT_COOKIE] && visit->mood.sets_cookie && visit->status == 200 &&
                    !visit->mood.ending && !trial->shape->strips_cookies && !step->range &&
                    trial->answer.status && !*header(trial->answer, "Set-Cookie"),
                FLAW_LOST_COOKIE, format("that of visit %d", visit->number));
    }
    find_if(trial, count > 1 && strcmp(step->method, "POST") == 0, FLAW_REPEATED_POST, "see below");
}

/* The origin's own 304 to the client's own validator needs no judging. */
static bool is_origins_304(const Trial *trial) {
    const Visit *head = trial->head;
    const Visit *held = &trial->trace->visits[trial->act->held];
    return trial->answer.status == 304 && head && head->status == 304 && is_own(trial, head) &&
           trial->act->held && !trial->step->range &&
           (head->asks_about == held->number || head->asks_since == held->version);
}

static void judge_answer(Trial *trial) {
    int status = trial->answer.status;
    trial->head = wild_visit_in(trial->trace, trial->answer, "X-Visit");
    trial->body = wild_visit_in(trial->trace, trial->answer, "X-Body");
    check_visits(trial);
    if (is_origins_304(trial) || (!status && trial->step->patience == LEAVES_AT_ONCE))
        return;
    if (!trial->head || !trial->body) {
        find_if(trial, status && status < 429, FLAW_OTHER_QUESTION, format("a bare %d", status));
        find_if(trial, !has_origin_failed(trial), FLAW_NEEDLESS_FAILURE, format("a %d", status));
        return;
    }
    check_permission(trial);
    check_question(trial);
    check_body(trial);
    if (trial->step->kind == STEP_READ)
        check_purges(trial);
}

void wild_judge(const Trace *trace, Finding findings[FLAW_COUNT]) {
    for (int i = 0; i < trace->plan->step_count; i++) {
        const Act *act = &trace->acts[i];
        Trial trial = {trace,       &trace->plan->shape, i, &trace->plan->steps[i], act,
                       act->answer, .findings = findings};
        find_if(&trial, act->began && !act->ended, FLAW_HANG, "it was never answered");
        find_if(&trial, act->never_arrived, FLAW_NEVER_PURGED, act->never_arrived);
        if (act->ended && trial.step->kind == STEP_PURGE)
            find_if(&trial, act->answer.status / 100 != 2, FLAW_NEEDLESS_FAILURE, "a purge");
        else if (act->ended)
            judge_answer(&trial);
    }
}
