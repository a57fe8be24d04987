/* Usage: reference FOLDER
 * Writes the reference pages from the tables that the daemon itself runs on. */
#include "config/settings.h"
#include "proxy/proxy.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void start_page(const char *name, const char *title, const char *source) {
    if (!freopen(name, "w", stdout))
        exit(EXIT_FAILURE);
    printf("<!-- Written by \"make reference\" from %s. -->\n\n# %s\n", source, title);
}

static void print_setting(const Setting *setting) {
    printf("| `%s` | ", setting->name);
    if (setting->fallback)
        printf("`%s` ", setting->fallback);
    printf("| %s", setting->help);
    if (setting->choices)
        printf(" One of: `%s`.", setting->choices);
    printf("%s |\n", setting->flags & NEEDS_RESTART ? " Needs a restart." : "");
}

static void print_settings(void) {
    start_page("settings.md", "Settings", "the tables in src/config");
    printf("\n[Configuration](../configuration.md) gives the syntax.\n");
    for (SectionKind kind = 0; kind < SECTION_COUNT; kind++) {
        const SectionInfo *info = section_info[kind];
        printf("\n## [%s%s%s]\n\n| Setting | Default | Meaning |\n|---|---|---|\n", info->name,
               info->argument ? " " : "", info->argument ? info->argument : "");
        for (size_t i = 0; i < info->count; i++)
            print_setting(&info->settings[i]);
    }
}

static void print_metric_rows(const MetricInfo *infos, size_t count) {
    for (size_t i = 0; i < count; i++)
        printf("| `%s` | %s | %s | %s |\n", infos[i].name, infos[i].type, infos[i].labels,
               infos[i].help);
}

#define OUTCOME_ROW(constant, name, meaning) "| `" name "` | " meaning " |\n"

static void print_metrics(void) {
    start_page("metrics.md", "Metrics", "src/base/metrics.h");
    printf("\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n");
    print_metric_rows(metric_info, METRIC_COUNT);
    print_metric_rows(histogram_info, HISTOGRAM_COUNT);
    printf("\n## Outcomes\n\n| Outcome | Meaning |\n|---|---|\n" OUTCOMES(OUTCOME_ROW));
}

static void print_reasons(void) {
    start_page("reasons.md", "Why was this not cached?", "src/http/reason.h");
    printf("\nThe reason is the `detail` of `Cache-Status`, and the label of "
           "`corral_not_stored_total`.\n\n| Reason | Meaning | Remedy |\n|---|---|---|\n");
    for (const ReasonInfo *info = reason_info + 1; info < reason_info + REASON_COUNT; info++)
        printf("| `%s` | %s | %s |\n", info->name, info->meaning, info->remedy);
}

int main(int count, char **arguments) {
    if (count != 2 || chdir(arguments[1]) != 0)
        return EXIT_FAILURE;
    print_settings();
    print_metrics();
    print_reasons();
    return EXIT_SUCCESS;
}
