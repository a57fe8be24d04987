#include "observe/sighting.h"

#include "auth/auth.h"
#include "cache/key.h"
#include "encoding/coding.h"
#include "http/date.h"
#include "http/directives.h"
#include "http/target.h"
#include "observe/observation.h"
#include "observe/patterns.h"
#include "observe/vocabulary.h"
#include "policy/freshness.h"

typedef struct {
    Trace *trace;
    Caller *caller;
    size_t user_rank;
} Claiming;

static void add_claim(Text name, Key value, void *context) {
    static const char *const user_claims[] = {
        "sub",      "user_id", "uid",     "x-user-id", "userid", "x-user", "remote-user",
        "username", "email",   "user.id", "user._id",  "id",     "_id"};
    Claiming *claiming = context;
    Caller *caller = claiming->caller;
    /* In share_by, the last two would not mean a claim. */
    if (trace_header_kind(claiming->trace, name) == HEADER_INCIDENTAL ||
        text_like_any(name, "exp iat nbf jti sid auth_time nonce all off"))
        return;
    Name claim = trace_name(claiming->trace, name);
    uint64_t hash = hash_join(claiming->trace->salt, value.low);
    if (!claim || !trace_add_trait(claiming->trace, &caller->claims, TRAIT_CLAIM, claim, hash))
        return;
    for (size_t i = 0; i < MIN(COUNT(user_claims), claiming->user_rank); i++) {
        if (text_like(name, text_of(user_claims[i]))) {
            claiming->user_rank = i;
            caller->user_claim = claim;
            caller->user = hash | 1;
        }
    }
}

/* A cookie or a header of the request. */
typedef struct {
    TraitKind kind;
    Text name, value;
} Credential;

static bool is_named_by(const AuthConfig *auth, Credential credential) {
    return credential.kind == TRAIT_HEADER
               ? words_match_header(&auth->credential_headers, credential.name)
               : words_match(&auth->credential_cookies, credential.name);
}

static size_t list_credentials(const CacheRequest *request, Credential *list, size_t room) {
    const Config *config = request->route->config;
    size_t count = 0;
    FIELDS_EACH (field, &request->http.fields) {
        Credential header = {TRAIT_HEADER, field->name, field->value};
        bool is_credential = config_names_credential(config, field->name);
        for (size_t i = 0; i < config->auth_count; i++)
            is_credential |= is_named_by(config->auths[i], header);
        if (is_credential && field->id != FIELD_COOKIE && count < room)
            list[count++] = header;
        Text rest = is_credential && field->id == FIELD_COOKIE ? field->value : TEXT("");
        for (Text cookie; count < room && route_next_cookie(request->route, &rest, &cookie);) {
            Text name = text_cut(&cookie, '=');
            Text family = cookie_tracking_family(name);
            list[count++] = family.size ? (Credential){TRAIT_TRACKER, family}
                                        : (Credential){TRAIT_COOKIE, name, cookie};
        }
    }
    return count;
}

void sighting_judge(Trace *trace, Caller *caller, const Sample *sample) {
    const Config *config = sample->request->route->config;
    for (size_t i = 0; i < config->auth_count && !caller->auth; i++)
        if (auth_visit_claims(config->auths[i], sample->request, add_claim,
                              &(Claiming){trace, caller, SIZE_MAX}))
            caller->auth = config->auths[i];
}

static const Caller *find_caller(Trace *trace, const Sample *sample, uint64_t credentials) {
    bool is_new;
    /* A token that the origin no longer takes is judged anew, since it may have expired. */
    Caller *caller = trace_caller(trace, hash_join(credentials, sample->status == 401), &is_new);
    if (is_new) {
        caller->user = credentials | 1;
        sighting_judge(trace, caller, sample);
    }
    return caller;
}

/* A check_url that names no credential takes the request's only one. */
static bool is_checked_by(const AuthConfig *auth, Credential credential) {
    return credential.kind != TRAIT_TRACKER &&
           (is_named_by(auth, credential) ||
            !(auth->credential_headers.count + auth->credential_cookies.count));
}

static bool add_credentials(Trace *trace, Sighting *sighting, const Sample *sample) {
    Credential list[48];
    size_t count = list_credentials(sample->request, list, COUNT(list));
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        if (list[i].kind != TRAIT_TRACKER)
            hash += hash_join(trace_hash(trace, list[i].name), trace_hash(trace, list[i].value));
    sighting->caller = hash ? find_caller(trace, sample, hash) : NULL;
    const Config *config = sample->request->route->config;
    const AuthConfig *auth = hash ? sighting->caller->auth : NULL;
    /* Its verdict may be on its way. */
    for (size_t i = 0; i < config->auth_count && !auth; i++)
        auth = config->auths[i]->check_url.size ? config->auths[i] : NULL;
    bool fits = count < COUNT(list);
    for (size_t i = 0; i < count; i++) {
        if (auth && is_checked_by(auth, list[i]))
            continue;
        BUFFER_ON_STACK(name, NAME_SIZE);
        (list[i].kind == TRAIT_HEADER ? buffer_add_lower
                                      : buffer_add)(&name, text_first(list[i].name, NAME_SIZE));
        /* Without a value, its name may be the secret. */
        bool has_name = list[i].value.size || list[i].kind == TRAIT_TRACKER;
        fits &= trace_add_trait(trace, &sighting->traits, list[i].kind,
                                has_name ? trace_name(trace, buffer_text(&name)) : 0, 0) != NULL;
    }
    return fits;
}

static bool add_parameters(Trace *trace, Sighting *sighting, Text query) {
    for (Text rest = text_after(query, 1); rest.size;) {
        Text parameter = text_cut(&rest, '&');
        Text value = parameter;
        Text name = text_cut(&value, '=');
        Text family = parameter_tracking_family(name);
        /* Without a value, its name may be the secret. */
        Name shown = value.size ? trace_name(trace, family.size ? family : name) : 0;
        Trait *trait = trace_add_trait(trace, &sighting->traits, TRAIT_PARAMETER, shown,
                                       trace_hash(trace, parameter));
        if (!trait)
            return false;
        if (name.size && !family.size && !parameter_is_paging(name))
            trait->topic =
                (uint32_t)trace_hash(trace, word_is_personal(value) ? parameter : name) | 1;
    }
    return true;
}

static bool add_varied(Trace *trace, Sighting *sighting, const CacheRequest *request, Text vary) {
    bool fits = true;
    sighting->vary = vary.size ? (uint32_t)trace_hash(trace, vary) : 0;
    while (vary.size && fits) {
        Text name = text_cut(&vary, ',');
        if (!config_names_credential(request->route->config, name))
            fits = trace_add_trait(
                trace, &sighting->traits, TRAIT_VARIED, trace_name(trace, name),
                hash_join(trace->salt,
                          trace_hash(trace, fields_get_named(&request->http.fields, name))));
    }
    return fits;
}

/* What the route keys on, apart from the query and credentials. */
static uint64_t hash_path(const Trace *trace, const CacheRequest *request) {
    const Route *route = request->route;
    uint64_t hash = trace_hash(trace, target_path(request->target));
    if (route->pass_host)
        hash = hash_join(hash, trace_hash(trace, request->http.host));
    FIELDS_EACH (field, &request->http.fields)
        if (field->id == FIELD_FORWARDING || field->id == FIELD_ORIGIN ||
            words_match_header(&route->key_headers, field->name))
            hash += trace_hash(trace, field->value);
    return hash;
}

static uint32_t hash_own_headers(Trace *trace, const Fields *fields) {
    uint32_t hash = 0;
    FIELDS_EACH (field, fields)
        if (field->id == FIELD_OTHER && trace_header_kind(trace, field->name) == HEADER_CUSTOM)
            hash += (uint32_t)trace_hash(trace, field->value);
    return hash;
}

static uint64_t hash_answer(Trace *trace, const Sample *sample, const Fields *fields) {
    Digest digest;
    digest_start(&digest);
    digest_add_number(&digest, trace->salt);
    digest_add_number(&digest, (uint64_t)sample->status);
    digest_add_number(&digest, sample_fingerprint(sample));
    FIELDS_EACH (field, fields)
        if (trace_header_kind(trace, field->name) != HEADER_INCIDENTAL)
            digest_add(&digest, field->value);
    return digest_finish(&digest).low | 1;
}

static int32_t stated_lifetime(const Fields *fields, const Directives *directives) {
    Time wall = clock_wall();
    Time expires = 0;
    if (directives->no_cache)
        return 0;
    if (directives->s_maxage != UNSTATED || directives->max_age != UNSTATED)
        return directives->s_maxage != UNSTATED ? directives->s_maxage : directives->max_age;
    if (!fields_have(fields, FIELD_EXPIRES))
        return UNSTATED;
    date_parse(fields_get(fields, FIELD_EXPIRES), wall, &expires);
    return (int32_t)MAX(0, MIN((expires - wall) / SECOND, INT32_MAX));
}

static Reason find_prohibition(const Sample *sample, const Fields *fields,
                               const Directives *directives) {
    if (directives->no_store || directives->is_private)
        return directives->no_store ? REASON_NO_STORE : REASON_PRIVATE;
    if (fields_have(fields, FIELD_SET_COOKIE))
        return REASON_SET_COOKIE;
    if (media_is_stream(fields))
        return REASON_STREAM;
    if (sample->size > sample->request->route->config->cache.max_object)
        return REASON_TOO_LARGE;
    return sample->status == 200 || sample->status == 204 ? REASON_NONE : REASON_STATUS;
}

static void read_answer(Trace *trace, Sighting *sighting, const Sample *sample) {
    const CacheRequest *request = sample->request;
    FIELDS_ON_STACK(fields);
    BUFFER_ON_STACK(vary, VARY_SIZE_MAX + 32);
    bool fits = fields_add_block(&fields, buffer_text(&sample->block)) && !sample->block.failed;
    Directives directives =
        request->route->ignore_cache_control ? directives_none() : directives_of_response(&fields);
    bool can_vary = vary_add_names(&vary, &fields, coding_of(&fields) != CODING_OTHER);
    sighting->prohibition =
        (uint8_t)(can_vary ? find_prohibition(sample, &fields, &directives) : REASON_VARY);
    sighting->lifetime = stated_lifetime(&fields, &directives);
    sighting->is_public = freshness_is_public(&directives);
    sighting->is_cached = sample->is_stored && (sighting->lifetime || request->route->min_ttl ||
                                                request->route->ignore_cache_control);
    sighting->path = hash_path(trace, request);
    Ip address = client_address(request);
    sighting->address =
        (uint32_t)trace_quick_hash(trace, (Text){(const char *)&address, sizeof address});
    census_add(&trace->addresses, sighting->address);
    fits &= add_credentials(trace, sighting, sample);
    sighting->own_headers = sighting->caller ? 0 : hash_own_headers(trace, &request->http.fields);
    fits &= add_parameters(trace, sighting, target_query(request->target));
    fits &= add_varied(trace, sighting, request, buffer_text(&vary));
    if (fits && sample->is_whole && request_is(&request->http, "GET") &&
        !status_is_failure(sample->status) && sample->status != 206 && sample->status != 304)
        sighting->answer = hash_answer(trace, sample, &fields);
    buffer_free(&vary);
}

Caller *sighting_add(Trace *trace, const Sample *sample) {
    const CacheRequest *request = sample->request;
    bool is_read = request_is(&request->http, "GET") || request_is(&request->http, "HEAD");
    Sighting sighting = {.began = request->http.began,
                         .ended = sample->ended,
                         .route = request->route,
                         .origin_time = (uint32_t)MIN(sample->origin_time, UINT32_MAX),
                         .status = (uint16_t)sample->status,
                         .is_write = !is_read};
    if (!is_read && (sample->status / 100 == 4 || !sample->is_write))
        return NULL;
    Caller *next = &trace->callers[trace->caller_count];
    BUFFER_ON_STACK(path, 512);
    path_add_normal(&path, target_path(request->target));
    if (!path.failed && patterns_split(trace, &sighting, buffer_text(&path))) {
        if (is_read)
            read_answer(trace, &sighting, sample);
        trace->sightings[trace->count++] = sighting;
    }
    buffer_free(&path);
    bool has_check = false;
    for (size_t i = 0; i < request->route->config->auth_count; i++)
        has_check |= request->route->config->auths[i]->check_url.size > 0;
    return has_check && sighting.caller == next && !next->auth ? next : NULL;
}
