/* The wild origin: a thread for each connection, which answers in the mood of the step that the
 * request names, and adds the visit to the trace. */
#pragma once

/* Returns its port. Besides the API it has /whoami, for check_url, and /beacon/..., which may be
 * stored, and is a number that grows with each request. */
int wild_origin_start(void);
/* From now on every answer is prompt, whole and storable. */
void wild_origin_calm(void);
/* Returns a port that passes TLS connections on to `port`, with ../origin.pem. */
int wild_tls_start(int port);
