#include "observe/remarks.h"

#include "observe/vocabulary.h"

void remarks_add_names(Buffer *out, const Trace *trace, const Names *names, bool has_families) {
    for (size_t i = 0; i < names->count; i++) {
        const char *name = trace->names[names->items[i]];
        buffer_format(out, "%s%s%s", i ? ", " : "", name,
                      has_families && name_is_prefix(text_of(name)) ? "*" : "");
    }
}

void remarks_add_duration(Buffer *out, Time duration) {
    long long seconds = (duration + SECOND / 2) / SECOND;
    if (seconds && seconds % 3600 == 0)
        buffer_format(out, "%lldh", seconds / 3600);
    else if (seconds && seconds % 60 == 0)
        buffer_format(out, "%lldm", seconds / 60);
    else
        buffer_format(out, "%llds", seconds);
}

static void add_evidence(Buffer *out, const Trace *trace, const Plan *plan) {
    const Evidence *evidence = &plan->evidence;
    if (plan->sharing.is_per_user) {
        buffer_format(out,
                      "Each user gets entries of their own; %zu repeated requests were compared",
                      evidence->comparisons);
    } else if (plan->sharing.audience == AUDIENCE_ANONYMOUS) {
        buffer_format(out, "Same answer %zu times for clients without credentials",
                      evidence->agreements);
    } else {
        buffer_format(out, "Same answer %zu times across %zu users", evidence->agreements,
                      evidence->users);
        buffer_add(out, plan->sharing.claims.count ? TEXT(" with the same ") : TEXT(""));
        remarks_add_names(out, trace, &plan->sharing.claims, false);
    }
    if (evidence->changes) {
        buffer_add(out, TEXT("; a URL changes without a write about every "));
        Time gap = MAX(evidence->time_unchanged, SECOND);
        remarks_add_duration(out, gap > 2 * MINUTE ? gap - gap % MINUTE : gap);
    } else {
        buffer_add(out, plan->links ? TEXT("; it changed only after writes")
                                    : TEXT("; it never changed"));
    }
    buffer_add(out, TEXT(".\n"));
}

static void add_forecast(Buffer *out, const Finding *finding) {
    const Forecast *forecast = &finding->best.forecast;
    if (finding->has_no_lifetime || finding->has_zero_lifetime) {
        buffer_add(out, TEXT("At ttl = "));
        remarks_add_duration(out, forecast->ttl);
    } else {
        buffer_add(out, TEXT("At the origin's lifetime"));
    }
    buffer_format(out, ", %.0f%% hits and %.1f%% outdated, which saves %.1f s of origin time.\n",
                  100 * forecast->hit_ratio, 100 * forecast->outdated,
                  time_in_seconds(forecast->saved));
    if (finding->has_zero_lifetime)
        buffer_add(out, TEXT("The origin says no-cache or max-age=0, which this overrules.\n"));
    if (finding->best.sharing.audience == AUDIENCE_CREDENTIAL)
        buffer_add(out, TEXT("A revoked credential keeps its entries until they expire.\n"));
}

static void add_doubt(Buffer *out, const Trace *trace, const Plan *plan) {
    const Evidence *evidence = &plan->evidence;
    buffer_add(out, TEXT("Not shared: "));
    if (plan->doubt == DOUBT_REFUSED)
        buffer_format(out, "the origin refused %zu of its requests", evidence->refusals);
    else if (plan->doubt == DOUBT_DIFFERS)
        buffer_add(out, TEXT("clients got different answers to the same URL"));
    else if (plan->doubt == DOUBT_OWNED)
        buffer_add(out, TEXT("some URLs were each asked for by one user alone, who may own them"));
    else if (plan->doubt == DOUBT_FEW_ANSWERS)
        buffer_format(out,
                      "two clients got the same answer %zu times, and it takes %d; watch longer",
                      evidence->agreements, AGREEMENTS_NEEDED);
    else if (plan->doubt == DOUBT_FEW_USERS)
        buffer_format(out,
                      "%zu users were compared, and it takes %zu; the rest may not be allowed it",
                      evidence->users, plan->users_needed);
    else if (plan->doubt == DOUBT_FEW_ADDRESSES)
        buffer_format(out,
                      "it takes %zu client addresses, and had %zu; the rest may not be allowed it",
                      evidence_addresses_needed(trace->addresses.count), evidence->addresses);
    else if (plan->doubt == DOUBT_PARAMETER)
        buffer_format(out, "no two users were compared with %s%s, which may pick a user's own data",
                      evidence->untested->name ? "the parameter " : "one of its parameters",
                      trace->names[evidence->untested->name]);
    else
        buffer_format(out, "%zu of its paths were compared, and it takes %d; watch longer",
                      evidence->paths, IDS_NEEDED);
    buffer_add(out, TEXT(".\n"));
}

static void add_hindrance(Buffer *out, const Survey *survey, const Finding *finding) {
    if (finding->prohibition) {
        buffer_format(out, "Most answers cannot be stored. %s %s\n",
                      reason_info[finding->prohibition].meaning,
                      reason_info[finding->prohibition].remedy);
    } else if (finding->never_repeats) {
        buffer_add(out, TEXT("The answer differs every time, even for one user. Look for a "
                             "timestamp or a request id in its body or headers.\n"));
    } else if (finding->is_cached) {
        buffer_add(out, TEXT("It is cached already.\n"));
    } else if (finding->widest.doubt) {
        add_doubt(out, survey->trace, &finding->widest);
    } else if (finding->widest.shortest.outdated > 0) {
        add_evidence(out, survey->trace, &finding->widest);
        buffer_format(
            out, "That is too often: even ttl = 1s would give %.0f%% hits and %.1f%% outdated.\n",
            100 * finding->widest.shortest.hit_ratio, 100 * finding->widest.shortest.outdated);
    } else {
        buffer_add(out, TEXT("Few requests repeat within a third of the time watched; watch "
                             "longer.\n"));
    }
}

static void add_chances(Buffer *out, const Trace *trace, const Finding *finding) {
    if (finding->with_auth > 0)
        buffer_format(out, "With an [auth] section, users could share it, for %.0f%% hits.\n",
                      100 * finding->with_auth);
    if (finding->without_other_credentials > 0) {
        buffer_add(out, TEXT("These count as credentials, and did not change an answer: "));
        remarks_add_names(out, trace, &finding->headers, false);
        buffer_add(out, finding->headers.count && finding->cookies.count ? TEXT(", ") : TEXT(""));
        remarks_add_names(out, trace, &finding->cookies, false);
        buffer_format(out,
                      ". If they are none, drop_cookies or not_credential_headers would give "
                      "%.0f%% hits.\n",
                      100 * finding->without_other_credentials);
    }
    if (finding->idle_headers.count) {
        buffer_add(out, TEXT("The origin's Vary names headers that did not change an answer: "));
        remarks_add_names(out, trace, &finding->idle_headers, false);
        buffer_add(out, TEXT(".\n"));
    }
}

void remarks_add(Buffer *out, const Survey *survey, const Finding *finding) {
    const Plan *best = &finding->best;
    if (best->forecast.hit_ratio > 0) {
        add_evidence(out, survey->trace, best);
        add_forecast(out, finding);
        if (best->sharing.is_per_user && finding->widest.doubt)
            add_doubt(out, survey->trace, &finding->widest);
        if (best->sharing.dropped_parameters.count) {
            buffer_add(out, TEXT("These parameters did not change an answer: "));
            remarks_add_names(out, survey->trace, &best->sharing.dropped_parameters, true);
            buffer_add(out, TEXT(".\n"));
        }
    } else {
        add_hindrance(out, survey, finding);
    }
    add_chances(out, survey->trace, finding);
}
