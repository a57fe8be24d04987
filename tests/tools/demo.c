/* `make demo`: a stampede on a slow API, without corral and then through three instances. */
#include "daemon/system.h"
#include "harness/instance.h"

#include <stdio.h>

enum { CLIENTS = 500, INSTANCES = 3 };

void harness_fail(const char *file, int line, const char *message) {
    fprintf(stderr, "The demo failed: %s\n", message);
    folder_remove();
    _exit(EXIT_FAILURE);
}

static void stampede(const char *title, Instance **fleet) {
    int before = origin_count();
    Time began = clock_now();
    Message *answers = herd_finish(herd_send(fleet, CLIENTS, "/products/trending", ""));
    int served = 0;
    for (int i = 0; i < CLIENTS; i++)
        served += answers[i].status == 200 && answers[i].is_whole;
    printf("  %-28s the API saw %3d of them; %d answered in %.2f s\n", title,
           origin_count() - before, served, time_in_seconds(clock_now() - began));
    REQUIRE(served == CLIENTS, "some clients got no answer");
}

int main(void) {
    system_raise_descriptor_limit();
    folder_enter();
    origin_answers(.headers = "Cache-Control: max-age=60\r\nContent-Type: application/json\r\n",
                   .body = "{\"trending\": [\"lasso\", \"saddle\"]}", .delay = 1200 * MILLISECOND);
    printf("\nStarting an API that takes 1.2 s, a Redis and %d instances of corral.\n", INSTANCES);
    Instance **fleet = fleet_of(INSTANCES, "");
    printf("%d clients ask for one URL at once:\n\n", CLIENTS);
    stampede("without corral", ALONE(&(Instance){.port = origin_port()}));
    stampede("with corral, cold", fleet);
    stampede("with corral, a moment later", fleet);
    instances_stop_all();
    folder_remove();
    printf("\nNow try your own API: build/corral --upstream http://127.0.0.1:9000 --ttl 1m\n");
    return EXIT_SUCCESS;
}
