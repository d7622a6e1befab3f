/*
 * admission.h: deciding on a `send`. This is the daemon's half of the commit rule: a transfer
 * starts when its `accepted` has been sent, and nothing touches the connection before that.
 */
#pragma once

#include "offloadd/control/peer.h"

/* The peer's thread. Takes the fds. The request and packet are copied if they have to wait. */
void admission_begin(struct peer *peer, const struct wire_request *request, struct text packet,
                     struct packet_fds *fds, uint64_t received_at);

/* Refuses a request, closes the fds that came with it, and counts that. */
void admission_refuse(struct peer *peer, const uint64_t *id, struct packet_fds *fds,
                      const struct wire_fault *fault);

/* Whom an item of `worker->admissions` has yet to answer. */
struct peer *admission_awaited_by(struct list *link, uint64_t *id);
