#include "wild/origin.h"

#include "wild/api.h"
#include "wild/body.h"

#include <stdatomic.h>
#include <sys/socket.h>

static atomic_bool is_calm;
static int visits_for_step[MOST_STEPS];

void wild_origin_calm(void) {
    is_calm = true;
}

/* Whether a body is still what the origin would send to this request. */
static bool is_current(const Visit *old, const Visit *visit) {
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++)
        if ((old->mood.vary & BIT(trait)) && old->traits.of[trait] != visit->traits.of[trait])
            return false;
    return old->url == visit->url && old->version == visit->version;
}

static int choose_status(const Visit *visit, bool wants_range) {
    const Mood *mood = &visit->mood;
    if (mood->status != 200 || visit->is_write)
        return mood->status;
    if (visit->traits.of[TRAIT_ROWS])
        return 206;
    bool is_unchanged = visit->asks_about ? is_current(&wild_trace.visits[visit->asks_about], visit)
                                          : visit->asks_since == visit->version;
    if (mood->confirms == CONFIRMS_ANOTHER_ETAG ? visit->asks_about
                                                : mood->confirms == CONFIRMS_TRULY && is_unchanged)
        return 304;
    return wants_range && mood->serves_ranges && !visit->is_head && !visit->is_gzip ? 206 : 200;
}

static Mood choose_mood(const Visit *visit) {
    const Plan *plan = wild_trace.plan;
    if (is_calm && !visit->is_write)
        return (Mood){.status = 200, .size = 100};
    if (visit->step == NO_STEP)
        return wild_later_mood(plan, visit->url, (uint64_t)visit->number);
    int earlier = visits_for_step[visit->step]++;
    if (!earlier || visit->is_write)
        return plan->steps[visit->step].mood;
    return wild_later_mood(plan, visit->url,
                           (uint64_t)earlier * MOST_STEPS + (uint64_t)visit->step);
}

static char *caching_lines(const Visit *visit) {
    static const char *const lifetimes[LIFE_COUNT] = {
        [LIFE_LONG] = "max-age=600",
        [LIFE_SHORT] = "max-age=1",
        [LIFE_ENDING] = "max-age=10\r\nAge: 9",
        [LIFE_EXPIRED] = "max-age=10\r\nAge: 15",
        [LIFE_WHILE_REVALIDATING] = "max-age=10, stale-while-revalidate=600\r\nAge: 15",
        [LIFE_MUST_REVALIDATE] = "max-age=0, must-revalidate",
        [LIFE_NO_CACHE] = "no-cache",
        [LIFE_PRIVATE] = "private, max-age=600",
        [LIFE_NO_STORE] = "no-store"};
    const Mood *mood = &visit->mood;
    char *vary = format("%s%s", mood->vary & VARY_STAR ? ", *" : "",
                        mood->vary & VARY_ACCEPT ? ", Accept" : "");
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++)
        if (mood->vary & BIT(trait))
            vary = format("%s, %s", vary, wild_trait_names[trait]);
    return format("%s%s%s",
                  mood->life == LIFE_UNSTATED
                      ? ""
                      : format("Cache-Control: %s%s\r\n", mood->is_public ? "public, " : "",
                               lifetimes[mood->life]),
                  *vary ? format("Vary: %s\r\n", vary + 2) : "",
                  mood->sets_cookie ? format("Set-Cookie: visit=%d\r\n", visit->number) : "");
}

static const char *validator_lines(const Visit *visit) {
    bool confirms = visit->status == 304 && visit->mood.confirms == CONFIRMS_TRULY;
    const Visit *named =
        confirms && visit->asks_about ? &wild_trace.visits[visit->asks_about] : visit;
    if (named == visit && visit->status == 304)
        return confirms ? "" : format("ETag: \"b%d\"\r\n", visit->number);
    if (named->mood.validator == BY_NOTHING)
        return "";
    if (named->mood.validator == BY_DATE)
        return format("Last-Modified: %s\r\n", wild_date_of(named->version));
    return format("ETag: %s\"b%d\"\r\n", named->mood.validator == BY_WEAK_ETAG ? "W/" : "",
                  named->number);
}

/* All but the framing. */
static char *head_of(const Visit *visit) {
    const Shape *shape = &wild_trace.plan->shape;
    int site = shape->echoes_site ? visit->traits.of[TRAIT_SITE] : 0;
    char *head = format("HTTP/1.1 %d Wild\r\nX-Visit: %d\r\n%s%s", visit->status, visit->number,
                        caching_lines(visit), validator_lines(visit));
    if (site > 0)
        head = format("%sAccess-Control-Allow-Origin: %s\r\n", head,
                      wild_trait_text(TRAIT_SITE, site));
    if (visit->status == 304)
        return head;
    if (!shape->has_patterns)
        head = format("%sSurrogate-Key: %s\r\n", head, wild_resources[visit->url].tag);
    return format("%sX-Body: %d\r\nContent-Type: text/plain\r\n%s", head, visit->number,
                  visit->is_gzip ? "Content-Encoding: gzip\r\n" : "");
}

/* Under the lock, so that the version and the answer belong together. */
static void record_visit(Visit *visit, Message request) {
    const Visit *asked_about = wild_visit_in(&wild_trace, request, "If-None-Match");
    REQUIRE(wild_trace.visit_count < MOST_VISITS, "the origin is flooded");
    visit->number = ++wild_trace.visit_count;
    visit->began = clock_now();
    visit->version = wild_trace.versions[visit->url];
    visit->asks_about = asked_about ? asked_about->number : 0;
    visit->mood = choose_mood(visit);
    visit->mood.is_public &= visit->mood.life != LIFE_UNSTATED && visit->mood.life != LIFE_PRIVATE;
    visit->is_gzip = visit->mood.compresses && strstr(header(request, "Accept-Encoding"), "gzip");
    visit->status = choose_status(visit, *header(request, "Range") && visit->step != NO_STEP &&
                                             !*header(request, "If-Range"));
    if (visit->status == 304 && visit->mood.is_terse)
        visit->mood.vary = VARY_ACCEPT;
    visit->said = head_of(visit);
    wild_trace.visits[visit->number] = *visit;
}

static Visit read_visit(Message request, const char *target) {
    const char *step = header(request, "X-Step");
    Visit visit = {.step = *step ? (int)strtol(step, NULL, 10) : NO_STEP,
                   .is_head = request.head[0] == 'H',
                   .is_write = request.head[0] != 'H' && request.head[0] != 'G',
                   .asks_since = wild_version_at(header(request, "If-Modified-Since"))};
    while (visit.url < URL_COUNT && strcmp(target, wild_resources[visit.url].target) != 0 &&
           strcmp(target, wild_resources[visit.url].odd_spelling) != 0)
        visit.url++;
    REQUIRE(visit.url < URL_COUNT, "no client asked for %s", target);
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++)
        visit.traits.of[trait] = wild_trait_value(trait, header(request, wild_trait_names[trait]));
    TRACED(record_visit(&visit, request));
    return visit;
}

static void commit_if(const Visit *visit, unsigned moment) {
    if (visit->is_write && visit->status / 100 != 4 && visit->mood.commit == moment)
        wild_commit(visit->step);
}

static void send_piece(Wire *wire, const Visit *visit, Text piece) {
    bool is_chunked = visit->mood.framing == FRAMED_BY_CHUNKS;
    if (is_chunked)
        wire_send(wire, "%zx\r\n", piece.size);
    wire_write(wire, piece);
    wire_write(wire, is_chunked ? TEXT("\r\n") : TEXT(""));
}

/* Sends the head, and returns the body that is to follow. */
static Text send_head(Wire *wire, const Visit *visit) {
    static const char *const framings[] = {
        "Content-Length: %zu\r\n", "Transfer-Encoding: chunked\r\n", "Connection: close\r\n"};
    Text body = visit->is_gzip ? wild_gzip(wild_body(visit)) : wild_body(visit);
    const char *range = "";
    if (visit->status == 206 && visit->traits.of[TRAIT_ROWS]) {
        range =
            format("Content-Range: items %s/99\r\n",
                   wild_trait_text(TRAIT_ROWS, visit->traits.of[TRAIT_ROWS]) + strlen("items="));
    } else if (visit->status == 206) {
        Span span = wild_range_span(&wild_trace.plan->steps[visit->step], body.size);
        range = format("Content-Range: bytes %zu-%zu/%zu\r\n", span.from, span.from + span.size - 1,
                       body.size);
        body = (Text){body.at + span.from, span.size};
    }
    if (visit->mood.sends_hints)
        wire_send(wire, "HTTP/1.1 103 Early Hints\r\nLink: </style.css>; rel=preload\r\n\r\n");
    wire_send(wire, "%s%s%s\r\n", visit->said, range,
              visit->status == 304 ? "" : format(framings[visit->mood.framing], body.size));
    return visit->status == 304 || visit->is_head ? TEXT("") : body;
}

/* False if the connection is to close. */
static bool answer_visit(Wire *wire, const Visit *visit) {
    const Mood *mood = &visit->mood;
    usleep((useconds_t)mood->head_delay);
    commit_if(visit, COMMITS_FIRST);
    Text body = mood->ending == ENDS_UNANSWERED ? TEXT("") : send_head(wire, visit);
    if (body.size)
        send_piece(wire, visit, text_first(body, body.size / 2));
    usleep(body.size ? (useconds_t)mood->body_delay : 0);
    commit_if(visit, COMMITS_HALFWAY);
    if (body.size && mood->ending == ENDS_WHOLE) {
        send_piece(wire, visit, text_after(body, body.size / 2));
        wire_write(wire, mood->framing == FRAMED_BY_CHUNKS ? TEXT("0\r\n\r\n") : TEXT(""));
    }
    bool is_closing = mood->ending == ENDS_UNANSWERED || (body.size && mood->ending) ||
                      (mood->framing == FRAMED_BY_CLOSE && visit->status != 304);
    if (is_closing)
        shutdown(wire->fd, SHUT_WR);
    if (visit->is_write && mood->commit == COMMITS_AFTERWARDS)
        usleep((useconds_t)mood->body_delay);
    commit_if(visit, COMMITS_AFTERWARDS);
    return !is_closing;
}

static bool answer_check(Wire *wire, Message request) {
    int token = wild_trait_value(TRAIT_TOKEN, header(request, "Authorization"));
    int tenant = wild_tenant_of(token);
    bool is_good = token > 0 && token != TOKEN_FORGED && token != TOKEN_EXPIRED;
    return wire_send(wire, "HTTP/1.1 %d Checked\r\nX-Sub: %d\r\n%sContent-Length: 0\r\n\r\n",
                     is_good ? 200 : 401, is_good ? token : 1,
                     tenant ? format("X-Tenant: %d\r\n", tenant) : "");
}

static bool answer_request(Wire *wire) {
    static atomic_int beacons;
    Message request = wire_read(wire);
    if (!request.is_whole)
        return false;
    const char *start = strchr(request.head, ' ') + 1;
    const char *target = format("%.*s", (int)strcspn(start, " "), start);
    if (strcmp(target, "/whoami") == 0)
        return answer_check(wire, request);
    if (strstr(target, "/beacon/"))
        return wire_send(
            wire, "HTTP/1.1 200 OK\r\nCache-Control: max-age=600\r\nContent-Length: 9\r\n\r\n%09d",
            ++beacons);
    Visit visit = read_visit(request, target);
    return answer_visit(wire, &visit);
}

/* Scratch memory is never freed, since the trace points into it. */
static void *serve_connection(void *wire) {
    while (answer_request(wire))
        continue;
    wire_close(wire);
    return NULL;
}

static void *accept_connections(void *listener) {
    for (int fd; (fd = accept4(*(int *)listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        in_background(serve_connection, wire_of(fd));
    return NULL;
}

int wild_origin_start(void) {
    static int listener;
    int port = reserve_port();
    listener = listen_on(port);
    in_background(accept_connections, &listener);
    return port;
}
