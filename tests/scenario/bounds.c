/* Bounds that another mechanism would hide if they were gone, such as a time-out. */
#include "test.h"

#include "harness/instance.h"

TEST(a_full_queue_refuses_without_waiting_for_its_timeout) {
    Instance *corral =
        instance_start("wait_timeout = 10m\n[upstream default]\nmax_concurrent = 1\n"
                       "max_queue = 1\nqueue_timeout = 10m\nfirst_byte_timeout = 10m");
    Herd holder = herd_gather(ALONE(corral), 1, "/slow", "");
    Wire *queued = begin_get(corral, "/queued");
    AWAIT(metric(corral, "upstream_queued") == 1);
    assert_status(get(corral, "/refused"), 503);
    herd_finish(holder);
    assert_status(wire_finish(queued), 200);
    assert_fetches(2);
}

TEST(stalled_downloads_leave_memory_for_many_other_entries) {
    Instance *corral = instance_start("[cache]\nmemory = 64MB");
    Wire *readers[10];
    origin_answers(.headers = CACHEABLE, .size = 8 << 20);
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_status(wire_read_head(readers[i] = begin_get(corral, format("/%zu", i))), 200);
    origin_answers(.headers = CACHEABLE, .size = 200000);
    for (int i = 0; i < 60; i++)
        get(corral, format("/small/%d", i));
    for (int i = 0; i < 60; i++)
        assert_cache_status(get(corral, format("/small/%d", i)), "hit");
    for (size_t i = 0; i < COUNT(readers); i++)
        wire_reset(readers[i]);
}
