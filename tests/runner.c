/* Usage: tests [WORD]...
 * Runs the tests whose file or name has one of the words, JOBS at a time, with the seed in SEED. */
#include "test.h"

#include "base/random.h"
#include "daemon/system.h"
#include "harness/instance.h"

#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

typedef struct {
    const TTest *test;
    int which;
} Case;

typedef struct {
    atomic_int passed;
} Tally;

static Case cases[2048];
static int case_count;

void runner_add(const TTest *test, int count) {
    for (int which = 0; which < count; which++)
        cases[case_count++] = (Case){test, which};
}

void harness_fail(const char *file, int line, const char *message) {
    _ck_assert_failed(file, line, "", "%.3500s", message);
    abort();
}

static void set_up(void) {
    random_seed((uint64_t)setting_from_environment("SEED", 1));
}

static void print_logs(void) {
    glob_t logs;
    if (glob("*.log", 0, NULL, &logs) != 0)
        return;
    for (size_t i = 0; i < logs.gl_pathc; i++)
        printf("--- %s\n%.6000s", logs.gl_pathv[i], read_file(logs.gl_pathv[i]));
    globfree(&logs);
}

static bool run_case(Case one) {
    TCase *group = tcase_create(one.test->name);
    Suite *suite = suite_create(one.test->file);
    tcase_add_checked_fixture(group, set_up, instances_stop_all);
    tcase_set_timeout(group, (double)(180 + setting_from_environment("RUN_FOR", 0)));
    tcase_add_loop_test(group, one.test, one.which, one.which + 1);
    suite_add_tcase(suite, group);
    SRunner *runner = srunner_create(suite);
    Time began = clock_now();
    folder_enter();
    srunner_run_all(runner, CK_SILENT);
    TestResult **results = srunner_results(runner);
    bool has_passed = srunner_ntests_run(runner) == 1 && !srunner_ntests_failed(runner);
    if (!has_passed) {
        printf("FAILED %s[%d]\n%s:%d: %s\n", one.test->name, one.which, tr_lfile(results[0]),
               tr_lno(results[0]), tr_msg(results[0]));
        print_logs();
    } else if (clock_now() - began > 5 * SECOND) {
        printf("ok %s, in %.0f s\n", one.test->name, time_in_seconds(clock_now() - began));
    }
    fflush(stdout);
    folder_remove();
    free(results);
    srunner_free(runner);
    return has_passed;
}

static void keep_named(char **words) {
    int kept = 0;
    for (int i = 0; i < case_count; i++) {
        bool is_named = !*words;
        for (char **word = words; *word; word++)
            is_named |= strstr(cases[i].test->name, *word) || strstr(cases[i].test->file, *word);
        if (is_named)
            cases[kept++] = cases[i];
    }
    case_count = kept;
}

int main(int count, char **arguments) {
    system_raise_descriptor_limit();
    keep_named(arguments + 1);
    Tally *tally =
        mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int64_t jobs = setting_from_environment("JOBS", 3);
    for (int i = 0; i < case_count; i++) {
        if (i >= jobs)
            wait(NULL);
        if (fork() == 0) {
            tally->passed += run_case(cases[i]);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
    printf("%d passed, %d failed\n", tally->passed, case_count - tally->passed);
    return case_count && tally->passed == case_count ? EXIT_SUCCESS : EXIT_FAILURE;
}
