/* What a header or a query parameter is for, as far as its name tells. */
#pragma once

#include "base/text.h"

/* It says who is asking, or on whose behalf. A wrong yes costs a fetch, and a wrong no leaks. */
bool header_is_credential(Text name);
/* It labels one exchange, as a request id does, so no other exchange may bear it. */
bool header_is_per_request(Text name);
/* In a response, it hands its client a new or renewed credential, as Set-Cookie does. */
bool header_grants_credential(Text name);

/* Its value is better hidden from logs and pages. */
bool parameter_may_be_secret(Text name);
/* The same, but for the cursors and sort keys that are only named like secrets. */
bool parameter_is_credential(Text name);
