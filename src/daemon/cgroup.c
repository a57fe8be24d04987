#include "daemon/cgroup.h"

#include "base/buffer.h"

enum { FILE_SIZE_MAX = 16 << 20 };

static Text read_in(Buffer *content, Text folder, const char *name) {
    BUFFER_ON_STACK(path, 512);
    buffer_format(&path, "%.*s/%s", TEXT_ARGS(folder), name);
    buffer_clear(content);
    buffer_add_file(content, buffer_string(&path), FILE_SIZE_MAX);
    buffer_free(&path);
    return buffer_text(content);
}

/* 0 if the file is missing, or says "max" or -1. */
static int64_t read_number(Text folder, const char *name, int place) {
    BUFFER_ON_STACK(content, 128);
    Text rest = read_in(&content, folder, name);
    Text line = text_cut(&rest, '\n');
    if (place)
        text_cut(&line, ' ');
    int64_t number = 0;
    bool is_number = text_to_number(text_cut(&line, ' '), &number);
    buffer_free(&content);
    return is_number ? number : 0;
}

static void tighten(CgroupLimits *limits, Text folder, bool is_v2) {
    int64_t quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
    int64_t memory = read_number(folder, is_v2 ? "memory.max" : "memory.limit_in_bytes", 0);
    if (quota && period)
        limits->cpus = MIN(limits->cpus, (quota - 1) / period + 1);
    /* Version 1 writes "no limit" as a number just below the largest. */
    if (memory && memory < INT64_MAX / 2)
        limits->memory = MIN(limits->memory, memory);
}

static bool lists(Text items, Text item) {
    while (items.size)
        if (text_equal(text_cut(&items, ','), item))
            return true;
    return false;
}

/* The kernel writes a space in a path as \040. */
static void add_path(Buffer *out, Text path) {
    for (size_t i = 0; i < path.size; i++) {
        const char *at = path.at + i;
        bool is_escape = *at == '\\' && i + 3 < path.size;
        buffer_add_char(
            out, (char)(is_escape ? (at[1] & 7) << 6 | (at[2] & 7) << 3 | (at[3] & 7) : *at));
        i += is_escape ? 3 : 0;
    }
}

/* A mount is "ID PARENT DEVICE ROOT PLACE OPTIONS... - TYPE SOURCE CONTROLLERS". It shows the part
 * of the hierarchy below ROOT, which in a container is often the process's own group. */
static void read_mount(CgroupLimits *limits, Text mount, Text controller, Text group) {
    for (int i = 0; i < 3; i++)
        text_cut(&mount, ' ');
    Text escaped_root = text_cut(&mount, ' ');
    Text place = text_cut(&mount, ' ');
    while (mount.size && !text_equal(text_cut(&mount, ' '), TEXT("-")))
        continue;
    bool is_v2 = !controller.size;
    if (!text_equal(text_cut(&mount, ' '), is_v2 ? TEXT("cgroup2") : TEXT("cgroup")))
        return;
    text_cut(&mount, ' ');
    Buffer root = {0};
    Buffer folder = {0};
    add_path(&root, text_equal(escaped_root, TEXT("/")) ? TEXT("") : escaped_root);
    add_path(&folder, place);
    Text below = text_after(group, root.size);
    if ((is_v2 || lists(mount, controller)) && text_starts(group, buffer_text(&root)) &&
        !text_cut(&below, '/').size) {
        tighten(limits, buffer_text(&folder), is_v2);
        while (below.size) {
            buffer_add_char(&folder, '/');
            buffer_add(&folder, text_cut(&below, '/'));
            tighten(limits, buffer_text(&folder), is_v2);
        }
    }
    buffer_free(&root);
    buffer_free(&folder);
}

/* Each of the process's groups is "ID:CONTROLLERS:PATH", with no controllers in version 2. */
CgroupLimits cgroup_limits(const char *process) {
    CgroupLimits limits = {INT64_MAX, INT64_MAX};
    Buffer groups = {0};
    Buffer mounts = {0};
    Text all_mounts = read_in(&mounts, text_of(process), "mountinfo");
    for (Text lines = read_in(&groups, text_of(process), "cgroup"); lines.size;) {
        Text group = text_cut(&lines, '\n');
        text_cut(&group, ':');
        Text controllers = text_cut(&group, ':');
        Text controller = text_cut(&controllers, ',');
        for (Text rest = all_mounts; rest.size;)
            read_mount(&limits, text_cut(&rest, '\n'), controller, group);
    }
    buffer_free(&groups);
    buffer_free(&mounts);
    return limits;
}
