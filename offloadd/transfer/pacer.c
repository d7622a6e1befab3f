#include "offloadd/transfer/pacer.h"

/* Keeps the booking of a group with no rate from overstating what was sent. */
#define BOOKING_MAX MIB
/* Bookings start small: first bytes come soon, and a group's first members get no head start. */
#define BOOKING_FIRST (4 * KIB)

bool pacer_is_limited(const struct pacer *pacer)
{
    return pacer->own.rate != 0 || pacer->group || group_ceiling_is_set();
}

static void book(struct pacer *pacer, uint64_t sent, uint64_t left, uint64_t now)
{
    bool own_applies = sent >= pacer->unlimited_bytes;
    uint64_t bytes = own_applies ? bucket_quantum(&pacer->own, 1) : pacer->unlimited_bytes - sent;

    if (!pacer->ceiling && group_ceiling_is_set())
        pacer->ceiling = group_join_ceiling();

    struct group *shared[] = {pacer->group, pacer->ceiling};
    bytes = MIN(MIN(bytes, left), MIN(MAX(sent, BOOKING_FIRST), BOOKING_MAX));
    for (size_t i = 0; i < ARRAY_LEN(shared); i++) {
        uint64_t quantum = shared[i] ? group_quantum(shared[i]) : UNKNOWN;
        bytes = MIN(bytes, quantum);
    }

    pacer->credit = bytes;
    pacer->ready_at = own_applies ? bucket_book(&pacer->own, bytes, now) : now;
    for (size_t i = 0; i < ARRAY_LEN(shared); i++) {
        uint64_t ready_at = shared[i] ? group_book(shared[i], bytes, now) : now;
        pacer->ready_at = MAX(pacer->ready_at, ready_at);
    }
}

uint64_t pacer_allowance(struct pacer *pacer, uint64_t sent, uint64_t left, uint64_t now)
{
    if (!pacer_is_limited(pacer))
        return UNKNOWN;
    if (pacer->credit == 0)
        book(pacer, sent, left, now);
    return now >= pacer->ready_at ? pacer->credit : 0;
}

void pacer_spend(struct pacer *pacer, uint64_t bytes)
{
    pacer->credit -= MIN(bytes, pacer->credit);
}

void pacer_stop(struct pacer *pacer)
{
    struct group *shared[] = {pacer->group, pacer->ceiling};

    for (size_t i = 0; i < ARRAY_LEN(shared); i++) {
        if (shared[i] && pacer->credit > 0)
            group_refund(shared[i], pacer->credit);
        group_leave(shared[i]);
    }
    pacer->group = pacer->ceiling = NULL;
}
