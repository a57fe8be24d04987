/* The PURGE method, and the token that guards it. */
#pragma once

#include "request/client.h"

/* True if `authorization` bears the admin token. */
bool admin_token_matches(const Config *config, Text authorization);
/* Takes the client over, and in the end finishes it. */
void purge_method_serve(Client *client, Text authorization);
