#include "harness/ways.h"

static const char *with_https(const char *urls) {
    const char *secure = "";
    for (const char *found; (found = strstr(urls, "http://")); urls = found + strlen("http://"))
        secure = format("%s%.*shttps://", secure, (int)(found - urls), urls);
    return format("%s%s", secure, urls);
}

Instance *instance_launch_over(bool is_secure, Instance wishes) {
    if (!wishes.upstream)
        wishes.upstream = format("http://127.0.0.1:%d", origin_port());
    if (is_secure) {
        wishes.upstream = with_https(wishes.upstream);
        wishes.conf = origin_trusted_in(wishes.conf ? wishes.conf : "");
    }
    return instance_launch(wishes);
}

const char *fake_resolver(void) {
    Run built =
        run("cc -shared -fPIC -D_GNU_SOURCE -o resolver.so %s/tests/tools/resolver.c", project);
    REQUIRE(built.status == 0, "%s", built.output);
    return "export LD_PRELOAD=./resolver.so ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0";
}
