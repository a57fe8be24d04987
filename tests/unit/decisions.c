/* The decisions of the miss path, as tables that follow docs/caching.md. */
#include "unit/fixtures.h"

#include "policy/head.h"
#include "policy/lookup.h"
#include "policy/peer.h"
#include "policy/refresh.h"
#include "policy/replay.h"
#include "policy/revalidation.h"
#include "policy/waiter.h"

#define CLIENT .has_client = true

static const struct {
    const char *rule;
    Miss miss;
    MissAction action;
} misses[] = {
    {"a miss joins the key's flight", {CLIENT}, MISS_JOIN},
    {"after a retry marker it still does", {CLIENT, .marker.kind = MARKER_RETRY}, MISS_JOIN},
    {"hit-for-pass does not queue", {CLIENT, .marker.kind = MARKER_HIT_FOR_PASS}, MISS_FETCH_ALONE},
    {"a back-off does not fetch", {CLIENT, .marker.kind = MARKER_BACK_OFF}, MISS_FAIL},
    {"nor does it refresh",
     {CLIENT, .marker.kind = MARKER_BACK_OFF, .has_entry = true},
     MISS_SERVE},
    {"a stream is shared", {CLIENT, .marker.kind = MARKER_UNSHARED}, MISS_JOIN},
    {"but not for a part of it",
     {CLIENT, .marker.kind = MARKER_UNSHARED, .wants_part = true},
     MISS_FETCH_ALONE},
    {"only-if-cached fails", {CLIENT, .bypass = REASON_ONLY_IF_CACHED}, MISS_FAIL},
    {"a mutation passes", {CLIENT, .bypass = REASON_NOT_A_QUERY}, MISS_PASS},
    {"an entry for others is no help", {CLIENT, .is_for_others = true}, MISS_FETCH_ALONE},
    {"a signed HEAD goes as sent", {CLIENT, .must_go_as_sent = true}, MISS_FETCH_ALONE},
    {"a user waits a little", {CLIENT, .may_be_personal = true, .waited = SECOND}, MISS_JOIN},
    {"and no longer", {CLIENT, .may_be_personal = true, .waited = 2 * SECOND}, MISS_FETCH_ALONE},
    {"one refusal is chance", {CLIENT, .refusals = 1}, MISS_JOIN},
    {"two are a pattern", {CLIENT, .refusals = 2}, MISS_FETCH_ALONE},
    {"rounds are bounded", {CLIENT, .rounds = ROUNDS_MAX}, MISS_FETCH_ALONE},
    {"a refresh joins", {0}, MISS_JOIN},
    {"a refresh never fetches alone", {.marker.kind = MARKER_HIT_FOR_PASS}, MISS_FAIL},
    {"nor while draining", {.is_draining = true}, MISS_FAIL},
};

TEST(what_a_miss_does) {
    for (size_t i = 0; i < COUNT(misses); i++)
        ck_assert_msg(miss_decide(&misses[i].miss).action == misses[i].action, "%s",
                      misses[i].rule);
}

#define SHARED .is_shared = true
#define AGAIN SHARED, .marker.kind = MARKER_RETRY
#define GOOD \
    { 200, .is_reusable = true }
#define BARE(status) \
    { status, REASON_STATUS }

static const struct {
    const char *rule;
    Attempt attempt;
    Head head;
    HeadAction action;
    MarkerKind marker;
    bool drops_base;
} heads[] = {
    {"a storable response is stored", {SHARED}, GOOD, HEAD_STORE},
    {"no-cache is stored, and passed", {SHARED}, {200}, HEAD_STORE, MARKER_HIT_FOR_PASS},
    {"a large one is streamed",
     {SHARED},
     {200, .is_reusable = true, .is_too_large = true},
     HEAD_STREAM,
     MARKER_UNSHARED,
     true},
    {"private ends the old copy",
     {SHARED},
     {200, REASON_PRIVATE},
     HEAD_RELAY,
     MARKER_HIT_FOR_PASS,
     true},
    {"but not one user's private",
     {REQUESTER_PERSONAL, BASE_STALE, SHARED},
     {200, REASON_PRIVATE},
     HEAD_RELAY,
     MARKER_HIT_FOR_PASS},
    {"unless the copy was purged",
     {REQUESTER_PERSONAL, BASE_PURGED, SHARED},
     {200, REASON_PRIVATE},
     HEAD_RELAY,
     MARKER_HIT_FOR_PASS,
     true},
    {"a 4xx gets another try", {SHARED}, BARE(400), HEAD_RELAY, MARKER_RETRY},
    {"and then counts", {AGAIN}, BARE(400), HEAD_RELAY, MARKER_HIT_FOR_PASS, true},
    {"a 404 ends the old copy at once", {SHARED}, BARE(404), HEAD_RELAY, MARKER_RETRY, true},
    {"a 403 ends a purged one",
     {.base = BASE_PURGED, SHARED},
     BARE(403),
     HEAD_RELAY,
     MARKER_RETRY,
     true},
    {"a 403 spoils only the refresh",
     {.base = BASE_FRESH, SHARED, .is_background = true},
     BARE(403),
     HEAD_RELAY},
    {"a 401 ends its own token's entry",
     {REQUESTER_KEYED, BASE_FRESH, SHARED, .is_background = true},
     BARE(401),
     HEAD_RELAY,
     MARKER_RETRY,
     true},
    {"under auth it harms nobody else",
     {REQUESTER_ADMITTED, BASE_STALE, SHARED},
     {401, .is_reusable = true},
     HEAD_RELAY},
    {"a 5xx gets another try", {SHARED}, BARE(503), HEAD_RELAY, MARKER_RETRY},
    {"and then a back-off", {AGAIN}, BARE(503), HEAD_RELAY, MARKER_BACK_OFF},
    {"at once with Retry-After",
     {SHARED, .retry_after = SECOND},
     BARE(503),
     HEAD_RELAY,
     MARKER_BACK_OFF},
    {"or with a stale copy",
     {SHARED, .has_stale = true},
     {503, .is_reusable = true},
     HEAD_RELAY,
     MARKER_BACK_OFF},
    {"one user's 5xx is not the next's",
     {REQUESTER_PERSONAL, AGAIN},
     BARE(503),
     HEAD_RELAY,
     MARKER_HIT_FOR_PASS},
    {"unless the URL is public",
     {REQUESTER_PERSONAL, AGAIN, .is_known_public = true},
     BARE(503),
     HEAD_RELAY,
     MARKER_BACK_OFF},
    {"a 429 is one client's", {SHARED, .retry_after = MINUTE}, BARE(429), HEAD_RELAY},
    {"unless the quota is shared",
     {SHARED, .shares_a_quota = true, .retry_after = MINUTE},
     BARE(429),
     HEAD_RELAY,
     MARKER_BACK_OFF},
    {"GraphQL errors leave the old copy",
     {AGAIN},
     {200, REASON_GRAPHQL_ERRORS},
     HEAD_RELAY,
     MARKER_HIT_FOR_PASS},
    {"a HEAD says nothing of the key",
     {0},
     {200, .is_reusable = true, .answers_part = true},
     HEAD_RELAY},
    {"nor does a foreign coding",
     {0},
     {200, .is_reusable = true, .has_foreign_coding = true},
     HEAD_RELAY},
};

TEST(what_a_head_means) {
    for (size_t i = 0; i < COUNT(heads); i++) {
        HeadDecision decision = head_decide(&heads[i].attempt, &heads[i].head);
        ck_assert_msg(decision.action == heads[i].action &&
                          decision.marker.kind == heads[i].marker &&
                          decision.drops_base == heads[i].drops_base,
                      "%s: %d, %d, %d", heads[i].rule, decision.action, decision.marker.kind,
                      decision.drops_base);
    }
}

TEST(a_hit_for_pass_outlasts_the_next_slow_fetch) {
    Head private = {200, REASON_PRIVATE};
    Marker quick = head_decide(&(Attempt){SHARED, .delay = SECOND}, &private).marker;
    Marker slow = head_decide(&(Attempt){SHARED, .delay = 30 * SECOND}, &private).marker;
    ck_assert_int_eq(quick.until, 10 * SECOND);
    ck_assert_int_eq(slow.until, 90 * SECOND);
    ck_assert(marker_tells_of_unshareable(slow));
    ck_assert(!marker_tells_of_unshareable(failure_marker(&(Attempt){AGAIN}, 503, 0)));
}

static const struct {
    const char *rule;
    PeerEntry entry;
    PeerAction action;
} peer_entries[] = {
    {"a fresh one is used", {.is_fresh = true, .is_newer = true}, PEER_USE},
    {"so is one that we waited for", {.was_awaited = true}, PEER_USE},
    {"an older one vouches for nothing", {.is_fresh = true}, PEER_LOOK_PAST},
    {"unless ours is in doubt", {.is_fresh = true, .base_is_purged = true}, PEER_USE},
    {"a stale one may serve meanwhile", {.is_newer = true}, PEER_STORE_AND_LOOK},
    {"a purged one answers earlier requests",
     {.is_purged = true, .was_awaited = true, .began_since = true},
     PEER_HAND_OVER},
    {"and no later ones", {.is_purged = true, .was_awaited = true}, PEER_LOOK_PAST},
    {"a check fetches nothing", {.only_checks = true}, PEER_KEEP_OURS},
};

TEST(what_becomes_of_the_fleets_entry) {
    for (size_t i = 0; i < COUNT(peer_entries); i++)
        ck_assert_msg(peer_decide(&peer_entries[i].entry) == peer_entries[i].action, "%s",
                      peer_entries[i].rule);
}

#define STORING FLIGHT_ANSWERED, .is_shareable = true, .is_kept = true
#define SUITED .is_variant = true, .is_allowed = true, .is_new_enough = true
#define LEADER .is_leader = true

static const struct {
    const char *rule;
    Progress progress;
    Waiting waiting;
    WaiterAction action;
} waiters[] = {
    {"it waits for a head", {FLIGHT_AT_ORIGIN}, {0}, WAITER_WAIT},
    {"and streams what suits it", {STORING}, {SUITED}, WAITER_DELIVER},
    {"another variant regroups",
     {STORING},
     {.is_allowed = true, .is_new_enough = true},
     WAITER_LOOK_AGAIN},
    {"so does a request after a purge",
     {STORING},
     {.is_variant = true, .is_allowed = true},
     WAITER_LOOK_AGAIN},
    {"credentials fetch for themselves", {STORING}, {.is_variant = true}, WAITER_FETCH_ALONE},
    {"a private answer is its leader's", {FLIGHT_ANSWERED}, {LEADER}, WAITER_DELIVER},
    {"and nobody else's", {FLIGHT_ANSWERED}, {SUITED}, WAITER_LOOK_AGAIN},
    {"a failure is its leader's", {.failure = REASON_UNREACHABLE}, {LEADER}, WAITER_FAIL},
    {"the others try once more", {.failure = REASON_UNREACHABLE}, {0}, WAITER_LOOK_AGAIN},
    {"or take stale", {FLIGHT_ANSWERED, .is_error = true}, {.has_stale = true}, WAITER_FAIL},
    {"our own refusal is final", {.failure = REASON_OVERLOADED}, {0}, WAITER_FAIL},
    {"decoding needs the whole body", {STORING}, {SUITED, .needs_decoding = true}, WAITER_WAIT},
    {"a part needs the length",
     {STORING, .length = LENGTH_UNKNOWN},
     {SUITED, .range = RANGE_PART},
     WAITER_WAIT},
    {"bytes=0- does not",
     {STORING, .length = LENGTH_UNKNOWN},
     {SUITED, .range = RANGE_ALL},
     WAITER_DELIVER},
    {"on_miss = retry asks Redis first",
     {FLIGHT_ASKING_FLEET},
     {.is_impatient = true},
     WAITER_WAIT},
    {"and then sends the client away", {FLIGHT_AT_PEER}, {.is_impatient = true}, WAITER_COME_BACK},
};

TEST(what_a_waiter_does) {
    for (size_t i = 0; i < COUNT(waiters); i++)
        ck_assert_msg(waiter_decide(&waiters[i].progress, &waiters[i].waiting) == waiters[i].action,
                      "%s", waiters[i].rule);
}

static const struct {
    const char *rule;
    FlightPhase phase;
    Waiting waiting;
    WaiterAction early, late;
} deadlines[] = {
    {"a follower has a deadline", FLIGHT_AT_ORIGIN, {0}, WAITER_WAIT, WAITER_FAIL},
    {"a leader has none", FLIGHT_AT_ORIGIN, {LEADER}, WAITER_WAIT, WAITER_WAIT},
    {"unless it can have stale",
     FLIGHT_AT_ORIGIN,
     {LEADER, .has_stale = true},
     WAITER_WAIT,
     WAITER_FAIL},
    {"or waits for a peer", FLIGHT_AT_PEER, {LEADER}, WAITER_WAIT, WAITER_FAIL},
    {"a long poll is not failed for another's",
     FLIGHT_AT_ORIGIN,
     {.was_unshareable = true},
     WAITER_WAIT,
     WAITER_FETCH_ALONE},
    {"a user goes alone",
     FLIGHT_AT_ORIGIN,
     {.may_be_personal = true},
     WAITER_FETCH_ALONE,
     WAITER_FETCH_ALONE},
    {"also from behind a peer",
     FLIGHT_AT_PEER,
     {LEADER, .may_be_personal = true},
     WAITER_FETCH_ALONE,
     WAITER_FETCH_ALONE},
};

TEST(what_a_waiter_does_when_time_runs_out) {
    for (size_t i = 0; i < COUNT(deadlines); i++) {
        Progress progress = {deadlines[i].phase};
        ck_assert_msg(
            waiter_decide_on_time(&progress, &deadlines[i].waiting, false) == deadlines[i].early &&
                waiter_decide_on_time(&progress, &deadlines[i].waiting, true) == deadlines[i].late,
            "%s", deadlines[i].rule);
    }
}

#define MODIFIED(day) "Last-Modified: " day " Jan 2019 00:00:00 GMT\r\n"

TEST(a_304_confirms_only_the_response_that_it_names) {
    static const struct {
        const char *stored, *answer;
        bool confirms;
    } cases[] = {
        {"ETag: \"a\"\r\n", "ETag: \"a\"\r\n", true},
        {"ETag: W/\"a\"\r\n", "ETag: \"a\"\r\n", true},
        {"ETag: \"a\"\r\n", "", true},
        {"ETag: \"a\"\r\n", "ETag: \"b\"\r\n", false},
        {MODIFIED("Tue, 01"), MODIFIED("Tue, 01"), true},
        {MODIFIED("Tue, 01"), MODIFIED("Wed, 02"), false},
    };
    const CacheRequest *request = request_of(config_with("ttl = 1m"), "/", "");
    for (size_t i = 0; i < COUNT(cases); i++) {
        Fields answer = fields_of(cases[i].answer);
        ck_assert_msg(
            revalidation_confirms(&answer, judge(request, 200, cases[i].stored, 0).entry) ==
                cases[i].confirms,
            "row %zu", i);
    }
}

TEST(a_refresh_leaves_sessions_and_signatures_to_their_client) {
    static const struct {
        const char *route, *headers, *vary;
        bool needs_client;
    } cases[] = {
        {"", "", "", false},
        {"", "Cookie: id=1\r\n", "", false},
        {"", "Cookie: id=1\r\n", "cookie", true},
        {"key_cookies = id", "Cookie: id=1\r\n", "", true},
        {"key_headers = Cookie", "Cookie: id=1\r\n", "", true},
        {"key_cookies = currency", "Cookie: currency=EUR; id=1\r\n", "", false},
        {"key_headers = Authorization", "Authorization: Bearer a\r\n", "", false},
        {"", "Authorization: AWS4-HMAC-SHA256 Credential=a\r\n", "", true},
        {"", "X-Signature: a\r\n", "", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const CacheRequest *request =
            request_of(config_with(cases[i].route), "/", cases[i].headers);
        ck_assert_msg(replay_needs_client(request, text_of(cases[i].vary)) == cases[i].needs_client,
                      "row %zu", i);
    }
}

TEST(a_slow_fetch_is_remembered) {
    Entry *entry = judge(request_of(config_with("ttl = 10s"), "/", ""), 200, "", 0).entry;
    refresh_record_fetch(entry, MILLISECOND, 2 * SECOND, true);
    ck_assert_int_eq(entry->fetch_time, 2 * SECOND);
    refresh_record_fetch(entry, MILLISECOND, 2 * SECOND, false);
    ck_assert(entry->fetch_time > 1900 * MILLISECOND && entry->fetch_time < 2 * SECOND);
    refresh_record_fetch(entry, 3 * SECOND, 2 * SECOND, false);
    ck_assert_int_eq(entry->fetch_time, 3 * SECOND);
    refresh_record_fetch(entry, MILLISECOND, MINUTE, true);
    ck_assert_int_eq(entry->fetch_time, 5 * SECOND);
}
