/* metrics_server.h: /metrics and /healthz over HTTP, on the main loop. */
#pragma once

#include <uv.h>

#include "offloadd/observe/snapshot.h"

struct metrics_server;
typedef void metrics_gather_fn(void *user, struct snapshot *snapshot);

/* For checking a config: appends to `errors` what is wrong with the form of an address. */
bool metrics_address_check(const char *address, struct buffer *errors);

/* A listening socket for HOST:PORT, or -1 with the cause and remedy appended to `errors`. */
int metrics_listen(const char *address, struct buffer *errors);

/* Borrows `listener`, which the caller closes after stopping. Returns NULL when out of memory. */
struct metrics_server *metrics_server_start(uv_loop_t *loop, int listener,
                                            metrics_gather_fn *gather, void *user);
/* Closes its handles and connections; the memory goes on a later loop turn. */
void metrics_server_stop(struct metrics_server *server);
