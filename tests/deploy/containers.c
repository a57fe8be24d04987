/* The conf files of the image and of the Kubernetes manifests. */
#include "test.h"

#include "harness/instance.h"

TEST(the_images_conf_needs_only_an_upstream_and_a_token) {
    Run printed =
        run("CORRAL_UPSTREAM=http://api CORRAL_TOKEN=t %s -T -c %s/conf/container/corral.conf",
            binary_path(), project);
    assert_has(printed.output, "url = http://api");
}

static long number_after(const char *text, const char *label) {
    assert_has(text, label);
    return strtol(strstr(text, label) + strlen(label), NULL, 10);
}

TEST(the_manifests_conf_loads_and_stops_within_the_grace_period) {
    const char *path = format("%s/conf/container/kubernetes.yaml", project);
    run("sed '1,/corral.conf: |/d; /^---/,$d' %s >pod.conf", path);
    Run printed = run("CORRAL_TOKEN=t %s -T -c pod.conf", binary_path());
    REQUIRE(printed.status == 0, "%s", printed.output);
    ck_assert_int_lt(number_after(printed.output, "shutdown_delay = ") +
                         number_after(printed.output, "drain_timeout = "),
                     number_after(read_file(path), "terminationGracePeriodSeconds: "));
}
