/* pacer.h: how much one transfer may send now, under its own rate, its group's and the ceiling. */
#pragma once

#include "offloadd/transfer/bucket.h"
#include "offloadd/transfer/group.h"

struct pacer {
    struct bucket own;
    uint64_t unlimited_bytes; /* `own` applies after this many */
    struct group *group, *ceiling;
    uint64_t credit, ready_at; /* the one booking that it holds */
};

bool pacer_is_limited(const struct pacer *pacer);

/* The bytes that may go now, with `sent` gone and `left` to go. If 0, ask again at `ready_at`. */
uint64_t pacer_allowance(struct pacer *pacer, uint64_t sent, uint64_t left, uint64_t now);
void pacer_spend(struct pacer *pacer, uint64_t bytes);

/* Leaves its groups, and gives them back what it booked and did not use. Safe to repeat. */
void pacer_stop(struct pacer *pacer);
