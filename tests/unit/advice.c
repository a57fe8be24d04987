/* Simulated traffic goes in, on a fake clock, and the printed conf is checked. */
#include "observe/advice.h"

#include "auth/auth.h"
#include "base/random.h"
#include "encoding/coding.h"
#include "harness/tokens.h"
#include "observe/sighting.h"
#include "unit/fixtures.h"

#define AUTH "[auth shop]\nsecret = " TOKEN_SECRET "\n"
#define ALL "auth = shop\nshare_by = all\nttl = 10s\n"
#define PER_USER "auth = shop\nshare_by = sub\nttl = 10s\n"

enum { USERS = 50, TENANTS = 4, ITEMS = 20, REQUESTS = 3000 };

/* A story changes what it needs to; the rest is a GET of an item that is the same for all. */
typedef struct {
    int number, user, item, second;
    const char *method, *url, *credential, *headers;
    int status;
    const char *block, *body;
} Visit;

static int versions[ITEMS];

static void same(Visit *visit) {
}

static void by_tenant(Visit *visit) {
    visit->body = format("%d for %d", visit->item, visit->user % TENANTS);
}

static void by_user(Visit *visit) {
    visit->url = "/me";
    visit->body = format("user %d", visit->user);
}

static void one_in_fifty(Visit *visit) {
    visit->url = "/home";
    visit->body = visit->user == 17 ? "beta" : "home";
}

static void one_in_fifty_and_changing(Visit *visit) {
    visit->url = "/home";
    visit->body = format("%d %d", visit->user == 17, visit->second / 20);
}

static void one_in_fifty_among_writes(Visit *visit) {
    one_in_fifty(visit);
    if (visit->number % 10 == 0)
        *visit = (Visit){.method = "POST", "/likes", visit->credential, "", 200, "", ""};
}

static void user_in_a_header(Visit *visit) {
    visit->url = "/home";
    visit->body = "home";
    visit->block = format("X-Account: %d\r\n", visit->user);
}

static void request_id_in_a_header(Visit *visit) {
    visit->block = format("X-Request-Id: %d\r\nX-Runtime: %d\r\n", visit->number, visit->number);
}

static void timestamped(Visit *visit) {
    visit->body = format("%d at %d", visit->item, visit->number);
}

static void timestamped_by_the_second(Visit *visit) {
    visit->body = format("%d at %d", visit->item, visit->second);
}

static void refused_to_most(Visit *visit) {
    visit->url = "/report";
    visit->body = "report";
    visit->status = visit->user < 40 ? 200 : 403;
}

static void hidden_from_one(Visit *visit) {
    visit->status = visit->user == 3 ? 404 : 200;
}

static void asked_by_admins_alone(Visit *visit) {
    if (visit->user < 12)
        *visit = (Visit){.method = "GET", "/report", visit->credential, "", 200, "", "report"};
}

static void asked_by_tenants_alone(Visit *visit) {
    visit->url = format("/tenants/%d/plan", visit->user % TENANTS);
    visit->body = visit->url;
}

static void some_are_private(Visit *visit) {
    if (visit->number % 4 == 0)
        visit->body = visit->url = format("/items/%d", 1000 + visit->user);
}

static void slugs(Visit *visit) {
    visit->url = format("/items/red-%c-boots", 'a' + visit->item);
}

static void uuids(Visit *visit) {
    visit->url = format("/items/f81d4fae-7dec-11d0-a765-00a0c91e6b%02x", visit->item);
}

static void random_ids(Visit *visit) {
    static const char *const rare[] = {"sZnETaWudfjt01gb", "zJXnmxqytxKyczks", "recentlyViewedBy"};
    visit->url = visit->item < (int)COUNT(rare)
                     ? format("/items/%s", rare[visit->item])
                     : format("/items/YoOibAfIAJCppea%c", 'a' + visit->item);
}

static void mine_beside_ids(Visit *visit) {
    if (visit->number % 200 == 0) {
        visit->url = "/items/mine";
        visit->body = format("user %d", visit->user);
    }
}

static void written(Visit *visit) {
    if (visit->number % 50 == 0) {
        visit->method = "PUT";
        versions[visit->item]++;
    } else if (visit->number % 2) {
        visit->url = format("/prices/%d", visit->item);
    }
    visit->body = format("%d version %d", visit->item, versions[visit->item]);
}

static void written_elsewhere(Visit *visit) {
    if (visit->number % 100 == 0) {
        visit->method = "POST";
        visit->url = visit->number % 500 ? "/clicks" : "/orders";
        versions[0] += visit->number % 500 == 0;
    }
    visit->body = format("%d version %d", visit->item, versions[0]);
}

static void changing_by_itself(Visit *visit) {
    visit->body = format("%d at %d", visit->item, (visit->number + 7 * visit->item) / 200);
}

static void seldom_asked(Visit *visit) {
    if (visit->number < 15)
        *visit = (Visit){.method = "GET", "/rare", visit->credential, "", 200, "", "rare"};
}

static void tracked(Visit *visit) {
    visit->url = format("/items/%d?page=1&utm_source=%d&utm_term=%d", visit->item, visit->number,
                        visit->number);
    visit->headers = format("Cookie: _ga=%d; _ga_X1=2\r\n", visit->user);
}

static void with_key_in_query(Visit *visit) {
    visit->credential = "";
    if (visit->number % 2)
        visit->url = format("%s?api_key=%d", visit->url, visit->user);
}

static void with_unknown_cookie(Visit *visit) {
    visit->headers = format("Cookie: sid=%d\r\n", visit->user);
}

static void anonymous(Visit *visit) {
    visit->credential = "";
}

static void anonymous_by_language(Visit *visit) {
    visit->credential = "";
    visit->headers = format("Accept-Language: %s\r\n", visit->user % 5 ? "en" : "fr");
    visit->body = visit->headers;
}

static void varied_for_nothing(Visit *visit) {
    visit->headers = format("User-Agent: browser %d\r\n", visit->user % 3);
    visit->block = "Vary: User-Agent\r\n";
}

static void marked_private(Visit *visit) {
    visit->block = "Cache-Control: private\r\n";
}

static void marked_no_cache(Visit *visit) {
    visit->block = "Cache-Control: no-cache\r\n";
}

static void hostile(Visit *visit) {
    visit->url = format("/a%%0A%%5Bserver%%5D/${HOME}/x]%d/ok?%%0Abypass=%d&a#b=1", visit->item,
                        visit->item);
    visit->body = "same";
}

static void favourites_once(Visit *visit) {
    if (visit->number == 700)
        visit->body = visit->url = format("%s?favourite=true", visit->url);
}

static void owned_by_an_unknown_header(Visit *visit) {
    visit->credential = "";
    visit->headers = format("X-Branch: %d\r\n", visit->user);
    visit->body = visit->url = format("/orders/%d", visit->user);
}

static void with_an_idle_unknown_header(Visit *visit) {
    visit->credential = "";
    visit->headers = format("X-Device: %d\r\n", visit->user);
}

static void many_endpoints(Visit *visit) {
    visit->url = visit->number == 700 ? "/v1/my-cart" : format("/v1/list-%c", 'a' + visit->item);
    visit->body = visit->url;
}

static void ids_at_the_root(Visit *visit) {
    visit->url = format("/%d", visit->item);
}

static void made_up_words(Visit *visit) {
    if (visit->number % 10 == 0) {
        visit->url = format("/items/x%c%c", 'a' + visit->number % 26, 'a' + visit->item);
        visit->credential = "";
        visit->status = 401;
    }
}

static void profiles(Visit *visit) {
    visit->url = format("/users/%d/card", visit->item);
}

static void profiles_and_my_own(Visit *visit) {
    (visit->number % 2 ? profiles : by_user)(visit);
    visit->url = visit->number % 2 ? visit->url : "/users/me/card";
}

static void filtered_to_my_own_once(Visit *visit) {
    visit->body = visit->url = format("/posts?owner=%s", visit->number == 700 ? "me" : "ann");
}

static void cookie_without_a_name(Visit *visit) {
    visit->headers = "Cookie: sesame\r\n";
}

static void words_that_are_forbidden(Visit *visit) {
    made_up_words(visit);
    visit->status = visit->status == 401 ? 403 : 200;
}

static void slowly_changing(Visit *visit) {
    visit->body = format("%d at %d", visit->item, visit->item ? 0 : visit->second / 15);
}

static void hidden_among_changes(Visit *visit) {
    slowly_changing(visit);
    if (visit->number == 700 || visit->number == 710) {
        visit->url = "/items/77";
        visit->status = visit->number == 700 ? 200 : 404;
    }
}

static void own_draft_among_changes(Visit *visit) {
    slowly_changing(visit);
    if (visit->number == 700)
        *visit = (Visit){.method = "PUT", "/items/3", visit->credential, "", 200, "", ""};
    if (visit->number == 704)
        *visit = (Visit){.method = "GET", "/items/3", visit->credential, "", 200, "", "draft"};
    if (visit->number > 700 && visit->number < 710 && visit->number != 704)
        visit->url = visit->body = "/other";
}

static void for_the_office_alone(Visit *visit) {
    visit->credential = "";
    visit->headers = format("X-Forwarded-For: 192.0.2.%d\r\n", visit->user);
    visit->body = visit->url = visit->user < 3 ? "/staff" : visit->url;
}

static void health_checks(Visit *visit) {
    visit->credential = "";
    visit->body = visit->url = "/api/health";
}

static void unpaid(Visit *visit) {
    if (visit->number == 700) {
        visit->url = "/items/77";
        visit->status = 402;
    }
}

static void time_zone_in_a_header(Visit *visit) {
    visit->block = format("X-User-Timezone: %d\r\n", visit->user);
}

static void named_off(Visit *visit) {
    visit->url = visit->number % 2 ? format("/off?off=%d", visit->item) : "/off";
    visit->method = visit->number % 500 ? "GET" : "PUT";
    visit->body = format("%d", visit->number / 500);
}

static const struct {
    const char *conf;
    void (*story)(Visit *visit);
    const char *expected, *forbidden;
} stories[] = {
    {AUTH, same, "[route GET /items/{id}]\n" ALL, "on_write_purge"},
    {AUTH, by_tenant, "share_by = team\nttl = 10s\n", "share_by = all"},
    {AUTH, by_user, "[route GET /me{$}]\n" PER_USER, "share_by = all"},
    {AUTH, one_in_fifty, PER_USER, "share_by = all"},
    {AUTH, one_in_fifty_and_changing, "different answers", "share_by = all"},
    {AUTH, one_in_fifty_among_writes, "different answers", "share_by = all"},
    {AUTH, user_in_a_header, PER_USER, "share_by = all"},
    {AUTH, request_id_in_a_header, ALL, "Not shared"},
    {AUTH, timestamped, "timestamp", "[route"},
    {AUTH, timestamped_by_the_second, "No route is advised", "[route"},
    {AUTH, refused_to_most, "the origin refused", "share_by = all"},
    {AUTH, hidden_from_one, "different answers", "share_by = all"},
    {AUTH, asked_by_admins_alone, "[route GET /report{$}]\n" PER_USER, "/report{$}]\n" ALL},
    {AUTH, asked_by_tenants_alone, "share_by = team\n", "share_by = all"},
    {AUTH, some_are_private, "one user alone", "share_by = all"},
    {AUTH, slugs, "[route GET /items/{id}]\n" ALL, "boots"},
    {AUTH, uuids, "[route GET /items/{id}]\n" ALL, "f81d"},
    {AUTH, random_ids, "[route GET /items/{id}]\n" ALL, "sZnE"},
    {AUTH, random_ids, "[route GET /items/recentlyViewedBy{$}]\n", "zJXn"},
    {AUTH, mine_beside_ids,
     "match them.\n[route GET /items/mine{$}]\n[route GET /items/mine/{$}]\n", "mine{$}]\nauth"},
    {AUTH, written, "/items/{id}]\non_write_purge = ", "-any"},
    {AUTH, written, "[route GET /prices/{id}]\n" ALL "tags = prices-{id}\n", "without a write"},
    {AUTH, written_elsewhere, "/orders{$}]\non_write_purge = items-any\n", "/clicks"},
    {AUTH, changing_by_itself, "too often", "[route"},
    {AUTH, seldom_asked, "it takes 30; watch longer", "[route GET /rare"},
    {AUTH, tracked, "drop_cookies = _ga, _ga_*\ndrop_query = utm_*\n", "page"},
    {AUTH, with_key_in_query, "[route GET /items/{id}]\nttl = 10s\n", "drop_query"},
    {AUTH, with_unknown_cookie, "did not change an answer: sid", "[route"},
    {AUTH, varied_for_nothing, "did not change an answer: user-agent", "Not shared"},
    {AUTH, marked_private, "`private`", "[route"},
    {AUTH, marked_no_cache, "min_ttl = 10s\n", "ignore_cache_control"},
    {AUTH, hostile, "[route GET /{id}/{id2}/{id3}/ok]\n", "HOME"},
    {AUTH, favourites_once, "the parameter favourite", "share_by = all"},
    {AUTH, many_endpoints, "[route GET /v1/list-a{$}]\n" ALL, "{id}"},
    {AUTH, ids_at_the_root, "#   [route GET /{id}]", "\n[route"},
    {AUTH, profiles, "a word such as \"me\"", "\n[route"},
    {AUTH, profiles_and_my_own, "[route GET /users/{id}/card]\n" ALL, "by hand"},
    {AUTH, profiles_and_my_own, "them.\n[route GET /users/me/card/{$}]\n", "card{$}]\n" ALL},
    {AUTH, filtered_to_my_own_once, "the parameter owner", "share_by = all"},
    {AUTH, cookie_without_a_name, "No route is advised", "sesame"},
    {AUTH, words_that_are_forbidden, "other paths, so check it by hand", "\n[route"},
    {AUTH, slowly_changing, "share_by = all", "Not shared"},
    {AUTH, hidden_among_changes, "different answers", "share_by = all"},
    {AUTH, own_draft_among_changes, "different answers", "{id}]\nauth = shop\nshare_by = all"},
    {AUTH, unpaid, "the origin refused", "share_by = all"},
    {AUTH, time_zone_in_a_header, PER_USER, "share_by = all"},
    {AUTH, named_off, "tags = off-all", "= off\n"},
    {AUTH, made_up_words, "[route GET /items/{id}]\n" ALL, "would match"},
    {"", owned_by_an_unknown_header, "one user alone", "[route"},
    {"", with_an_idle_unknown_header, "[route GET /items/{id}]\nttl = 10s\n", "Not shared"},
    {"[server]\ntrusted_proxies = ::/0\n", for_the_office_alone, "[route GET /items/",
     "[route GET /staff"},
    {"", health_checks, "the origin must see each request", "\n[route"},
    {"", same, "With an [auth] section, users could share it", "share_by"},
    {"", by_user, "key_headers = authorization\n", "With an [auth]"},
    {"", anonymous, "[route GET /items/{id}]\nttl = 10s\n", "key_headers"},
    {"", anonymous_by_language, "different answers", "[route"},
    {"pass_host = on\ndrop_query = x\n" AUTH, tracked, "x, utm_*\nttl = 10s\npass_host = on\n",
     "by hand"},
    {"set_request_header = X-Lent: sesame\n" AUTH, same, "#   [route GET /items/{id}]", "sesame"},
    {"[route PUT /items/{n}]\n" AUTH, written, "is already for these paths", "\n[route"},
    {"[defaults]\nauth = shop\nshare_by = sub\n" AUTH, anonymous, "auth = off\n", "by hand"},
};

static void add_visit(Trace *trace, const Config *config, const Visit *visit, int number) {
    Sample *sample = sample_new();
    sample->request = cache_request_for_call(
        config, text_of(visit->method), text_of(visit->url), TEXT(""),
        text_of(format("%s%s", visit->credential, visit->headers)), TEXT(""));
    REQUIRE(sample->request, "%s is no URL", visit->url);
    sample->request->http.began = NOW + 10 * MILLISECOND * number;
    sample->origin_time = 25 * MILLISECOND;
    sample->ended = sample->request->http.began + sample->origin_time;
    sample->is_whole = true;
    sample->is_write = strcmp(visit->method, "GET") != 0;
    sample_add_head(sample, visit->status, text_of(visit->block));
    sample_add_body(sample, text_of(visit->body));
    sighting_add(trace, sample);
    sample_free(sample);
}

/* `user_claim` is JSON, up to the user's number. */
static char *advise_with_claim(const char *conf, void (*story)(Visit *), Time watched,
                               const char *user_claim) {
    static Auth *auth;
    Buffer errors = {0};
    Config *config = config_with(conf);
    REQUIRE(auth_attach(auth = auth_new(ledger_new()), config, &errors), "%s",
            buffer_string(&errors));
    const char *tokens[USERS];
    for (int i = 0; i < USERS; i++)
        tokens[i] =
            bearer_of(format("{'team':%d,'exp':%.0f,%s%d'}%s", i % TENANTS, seconds_from_now(HOUR),
                             user_claim, i, strchr(user_claim, '{') ? "}" : ""));
    Trace *trace = trace_new();
    random_seed((uint64_t)setting_from_environment("SEED", 1));
    for (int i = 0; i < REQUESTS; i++) {
        Visit visit = {
            i, random_below(USERS), random_below(ITEMS), i / 100, "GET", .headers = "", 200, ""};
        visit.credential = tokens[visit.user];
        visit.url = format("/items/%d", visit.item);
        visit.body = format("item %d", visit.item);
        story(&visit);
        add_visit(trace, config, &visit, i);
    }
    atomic_bool is_cancelled = false;
    Survey *survey = survey_make(trace, config, watched, &is_cancelled);
    json_t *advice = advice_make(survey, TEXT(""));
    char *text = format("%s", json_string_value(json_object_get(advice, "conf")));
    json_decref(advice);
    survey_free(survey);
    trace_free(trace);
    auth_stop(auth);
    return text;
}

static char *advise(const char *conf, void (*story)(Visit *), Time watched) {
    return advise_with_claim(conf, story, watched, "'sub':'u");
}

TEST_EACH(advice_fits_the_traffic_and_can_be_appended_to_the_conf, COUNT(stories)) {
    const char *advice = advise(stories[which].conf, stories[which].story, 30 * SECOND);
    assert_has(advice, stories[which].expected);
    assert_lacks(advice, stories[which].forbidden);
    config_with(format("%s%s", stories[which].conf, advice));
}

TEST_EACH(a_token_without_sub_may_name_its_user_otherwise, 4) {
    static const char *const claims[] = {"'id':'", "'_id':'", "'user':{'id':'", "'id':'7','sub':'"};
    static const char *const names[] = {"id", "_id", "user.id", "sub"};
    assert_has(advise_with_claim(AUTH, by_user, 30 * SECOND, claims[which]),
               format("share_by = %s\n", names[which]));
}

TEST_EACH(a_lifetime_is_at_most_a_third_of_the_time_watched, 3) {
    static const Time watched[] = {2 * SECOND, 14 * SECOND, 10 * MINUTE};
    static const char *const expected[] = {"No route is advised", "ttl = 3s\n", "ttl = 3m\n"};
    assert_has(advise("", anonymous, watched[which]), expected[which]);
}

TEST(a_cancelled_survey_gives_nothing) {
    Config *config = config_with("");
    Trace *trace = trace_new();
    add_visit(trace, config, &(Visit){.method = "GET", "/a", "", "", 200, "", "a"}, 0);
    atomic_bool is_cancelled = true;
    ck_assert_ptr_null(survey_make(trace, config, MINUTE, &is_cancelled));
    trace_free(trace);
}

TEST(a_body_has_one_fingerprint_however_it_is_cut_or_coded) {
    Text plain = text_of(repeated("a lasso and a saddle, ", 100));
    Blob *gzip = coding_compress(plain);
    Sample whole = {0};
    sample_add_body(&whole, plain);
    for (size_t size = 1; size < 300; size++) {
        Sample *sample = sample_new();
        Text rest = size % 2 ? blob_slice(gzip).text : plain;
        sample_add_head(sample, 200, size % 2 ? TEXT("Content-Encoding: gzip\r\n") : TEXT(""));
        for (; rest.size; rest = text_after(rest, size))
            sample_add_body(sample, text_first(rest, size));
        ck_assert_uint_eq(sample_fingerprint(sample), sample_fingerprint(&whole));
        sample_free(sample);
    }
    Sample other = {0};
    sample_add_body(&other, text_of(repeated("a lasso and a bridle, ", 100)));
    ck_assert_uint_ne(sample_fingerprint(&other), sample_fingerprint(&whole));
    blob_release(gzip);
}
