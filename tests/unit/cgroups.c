/* The limits of containers, from made-up /proc and /sys files. */
#include "test.h"

#include "base/blob.h"
#include "config/settings.h"
#include "daemon/preflight.h"
#include "daemon/system.h"

#define NONE INT64_MAX
#define V2(root, place) "1 0 0:1 " root " " place " rw shared:4 - cgroup2 cgroup2 rw\n"
#define V1(root, place, controllers) \
    "1 0 0:1 " root " " place " rw - cgroup cgroup rw," controllers "\n"

static const struct {
    const char *groups, *mounts, *files; /* the last are shell commands */
    CgroupLimits expected;
} machines[] = {
    {"", "", "", {NONE, NONE}},
    {"0::/\n", V2("/", "c"), "put c cpu.max 150000 100000; put c memory.max 9000", {2, 9000}},
    {"0::/\n", V2("/", "c"), "put c cpu.max max 100000; put c memory.max max", {NONE, NONE}},
    {"0::/slice/unit\n",
     V2("/", "a\\040b"),
     "put 'a b/slice' memory.max 7000; put 'a b/slice/unit' memory.max 9000;"
     "put 'a b/slice/unit' cpu.max 50000 100000; put 'a b/other' memory.max 1",
     {1, 7000}},
    {"4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n0::/\n",
     V1("/docker/1", "m", "memory") V1("/docker/1", "c", "cpu,cpuacct") V2("/", "u"),
     "put m memory.limit_in_bytes 9000; put c cpu.cfs_quota_us 300000; put c cpu.cfs_period_us "
     "100000",
     {3, 9000}},
    {"4:memory:/a\n3:cpu:/\n",
     V1("/", "m", "memory") V1("/", "c", "cpu"),
     "put m/a memory.limit_in_bytes 9223372036854771712; put c cpu.cfs_quota_us -1;"
     "put c cpu.cfs_period_us 100000",
     {NONE, NONE}},
    {"0::/unit2\n", V2("/unit", "c"), "put c memory.max 9000", {NONE, NONE}},
};

TEST_EACH(cgroup_limits_are_found_wherever_they_are_mounted, COUNT(machines)) {
    write_file("cgroup", machines[which].groups);
    write_file("mountinfo", machines[which].mounts);
    run("put() { mkdir -p \"$1\"; file=$1/$2; shift 2; echo \"$*\" >\"$file\"; }; %s",
        machines[which].files);
    CgroupLimits limits = cgroup_limits(".");
    ck_assert_int_eq(limits.cpus, machines[which].expected.cpus);
    ck_assert_int_eq(limits.memory, machines[which].expected.memory);
}

static const struct {
    int64_t limit, given, chosen; /* megabytes; 0 is none */
    bool is_named;
} sizes[] = {{0, 0, 256},      {4096, 0, 256},  {256, 0, 128},         {64, 0, 20},
             {16, 0, 1, true}, {334, 256, 256}, {333, 256, 256, true}, {0, 1 << 20, 1 << 20}};

TEST_EACH(the_default_memory_fits_the_cgroup_and_one_that_cannot_is_named, COUNT(sizes)) {
    CgroupLimits limits = {NONE, sizes[which].limit ? sizes[which].limit * MEGABYTE : NONE};
    const char *memory = sizes[which].given ? format("memory = %dMB", (int)sizes[which].given) : "";
    Buffer text = {0};
    Config *config =
        config_parse(&(ConfigSource){0},
                     text_of(format("[upstream a]\nurl = http://a\n[cache]\n%s", memory)), &text);
    preflight_fit_memory(&config->cache, limits);
    preflight_check_memory(&config->cache, limits, &text);
    ck_assert_int_eq(config->cache.memory / MEGABYTE, sizes[which].chosen);
    ck_assert_int_eq(text.size > 0, sizes[which].is_named);
    buffer_free(&text);
    config_release(config);
}

TEST(the_default_workers_keep_within_the_quota) {
    ck_assert_uint_eq(preflight_workers(&(ServerConfig){0}, (CgroupLimits){1, NONE}), 1);
    ck_assert_uint_eq(preflight_workers(&(ServerConfig){.workers = 4}, (CgroupLimits){1, NONE}), 4);
}

TEST(a_handover_needs_room_for_large_bodies_in_each_process) {
    enum { BODY_SIZE = 64 << 20 };
    CgroupLimits limits = {NONE, 2 * (int64_t)system_resident_bytes() + BODY_SIZE};
    Buffer errors = {0};
    ck_assert(preflight_check_handover(2, limits, &errors));
    Blob *body = blob_new(BODY_SIZE);
    memset(body->bytes, 1, BODY_SIZE);
    ck_assert(!preflight_check_handover(2, limits, &errors));
    assert_has(buffer_string(&errors), "do not fit in the cgroup's");
    ck_assert(preflight_check_handover(3, (CgroupLimits){NONE, NONE}, &errors));
    blob_release(body);
    buffer_free(&errors);
}
