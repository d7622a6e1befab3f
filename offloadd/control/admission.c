#include "offloadd/control/admission.h"

#include <stdlib.h>
#include <string.h>

#include "offloadd/control/ticket.h"
#include "offloadd/control/workers.h"
#include "offloadd/io/closer.h"
#include "offloadd/io/disk.h"
#include "offloadd/os/clock.h"
#include "protocol/wire/reply.h"

#define ACCEPTED_ROOM 96

/* A transfer whose `accepted` is on its way. */
struct offer {
    struct transfer *transfer;
    struct ticket *ticket;
    struct transfer_outline outline;
    uint64_t received_at;
};

/* A request that a disk thread has to look at. */
struct waiting {
    struct disk_job job;
    struct list link;
    struct peer *peer;
    struct wire_request request;
    struct packet_fds fds;
    struct charge charge; /* of those fds, meanwhile */
    struct opening opening;
    struct wire_fault fault;
    struct offer offer;
    enum opened opened;
    char packet[];
};

static void close_fds(struct packet_fds *fds)
{
    for (size_t i = 0; i < fds->count; i++)
        closer_close(fds->fd[i]);
    fds->count = 0;
}

void admission_refuse(struct peer *peer, const uint64_t *id, struct packet_fds *fds,
                      const struct wire_fault *fault)
{
    close_fds(fds);
    counter_add(&peer->worker->loop.counters.refusals[fault->error], 1);
    peer_refuse(peer, id, fault);
}

static void withdraw(const struct offer *offer)
{
    transfer_discard(offer->transfer);
    if (offer->ticket)
        ticket_free(offer->ticket);
}

static void offer_settled(struct letter *letter, bool delivered)
{
    struct worker *worker = letter->peer->worker;
    const struct offer *offer = letter->subject;

    if (!delivered) {
        withdraw(offer);
        return;
    }
    counter_add(&worker->loop.counters.accepted, 1);
    histogram_add(&worker->loop.counters.handoff, clock_now() - offer->received_at);
    /* While a takeover pauses the loops, nothing may be left in the mail between them. */
    if (!offer->outline.is_brief && !worker->loop.paused)
        worker = workers_least_loaded(worker);
    transfer_start(offer->transfer, &worker->host, offer->ticket);
}

static bool check_not_draining(struct wire_fault *fault)
{
    return !the_daemon.draining ||
           wire_fail(fault, WIRE_DRAINING,
                     "the daemon is shutting down; send the response yourself");
}

static struct letter *write_acceptance(struct peer *peer, uint64_t id, const struct offer *offer)
{
    struct letter *letter = letter_create(peer, id, sizeof *offer + ACCEPTED_ROOM);

    if (!letter)
        return NULL;

    uint64_t number = ++the_daemon.last_transfer;
    transfer_set_id(offer->transfer, number);
    letter->subject = memcpy(letter->storage, offer, sizeof *offer);
    letter->packet = buffer_over(letter->storage + sizeof *offer, ACCEPTED_ROOM);
    letter->settle = offer_settled;
    letter->is_acceptance = true;
    wire_accepted_encode(&letter->packet, id, number, offer->outline.status, offer->outline.length);
    return letter;
}

/* Returns NULL with `fault`. Draining is checked after the ticket is made, as the drain counts it.
 */
static struct letter *make_offer(struct peer *peer, const struct wire_request *request,
                                 struct offer *offer, struct wire_fault *fault)
{
    struct charge charge = {1, (uint32_t)offer->outline.fds, (uint32_t)offer->outline.list_bytes};
    struct letter *letter = NULL;

    offer->ticket = ticket_create(peer->uid, charge, false, fault);
    if (!offer->ticket || !check_not_draining(fault))
        return NULL;
    if (!request->send.notify || ticket_reserve_done(offer->ticket, peer, request->id))
        letter = write_acceptance(peer, request->id, offer);
    if (!letter)
        wire_fail_memory(fault);
    return letter;
}

static void answer(struct peer *peer, const struct wire_request *request, struct packet_fds *fds,
                   enum opened opened, struct offer *offer, struct wire_fault *fault)
{
    struct letter *letter = opened == OPENED ? make_offer(peer, request, offer, fault) : NULL;

    if (letter) {
        letter_send(letter);
        close_fds(fds);
        return;
    }
    if (opened == OPENED)
        withdraw(offer);
    admission_refuse(peer, &request->id, fds, fault);
}

static enum opened prepare(struct offer *offer, struct opening *opening, const struct peer *peer)
{
    return transfer_prepare(&offer->transfer, &offer->outline, opening, peer->uid,
                            offer->received_at);
}

static void prepare_off_loop(struct disk_job *job)
{
    struct waiting *waiting = CONTAINER_OF(job, struct waiting, job);

    waiting->opened = prepare(&waiting->offer, &waiting->opening, waiting->peer);
}

static void waiting_free(struct waiting *waiting)
{
    wire_request_free(&waiting->request);
    config_unref(waiting->opening.config);
    peer_unref(waiting->peer);
    free(waiting);
}

static void prepared_off_loop(struct disk_job *job)
{
    struct waiting *waiting = CONTAINER_OF(job, struct waiting, job);

    list_remove(&waiting->link);
    quota_give_back(waiting->peer->uid, waiting->charge);
    answer(waiting->peer, &waiting->request, &waiting->fds, waiting->opened, &waiting->offer,
           &waiting->fault);
    waiting_free(waiting);
}

static struct waiting *waiting_create(struct peer *peer, const struct opening *opening,
                                      const struct packet_fds *fds, const struct offer *offer)
{
    struct waiting *waiting = malloc(sizeof *waiting + opening->packet.len);

    if (!waiting)
        return NULL;
    *waiting = (struct waiting){
        .job = {.work = prepare_off_loop,
                .done = prepared_off_loop,
                .loop = &peer->worker->loop,
                .urgent = true},
        .peer = peer_ref(peer),
        .fds = *fds,
        .charge = {.fds = (uint32_t)fds->count},
        .offer = *offer,
    };
    memcpy(waiting->packet, opening->packet.ptr, opening->packet.len);
    waiting->opening = (struct opening){.config = config_ref(opening->config),
                                        .packet = {waiting->packet, opening->packet.len},
                                        .send = &waiting->request.send,
                                        .fds = waiting->fds.fd,
                                        .fd_count = fds->count,
                                        .may_wait = true,
                                        .fault = &waiting->fault};
    return waiting;
}

/* On success the fds have gone with it. */
static bool defer(struct peer *peer, const struct opening *opening, const struct packet_fds *fds,
                  const struct offer *offer)
{
    struct waiting *waiting = waiting_create(peer, opening, fds, offer);
    struct wire_fault *fault = opening->fault;

    if (!waiting)
        return wire_fail_memory(fault);
    if (wire_request_decode(&waiting->request, waiting->opening.packet, fds->count, fault) &&
        quota_take(peer->uid, waiting->charge, false, fault)) {
        if (disk_submit(&waiting->job, opening->lane)) {
            list_append(&peer->worker->admissions, &waiting->link);
            return true;
        }
        quota_give_back(peer->uid, waiting->charge);
        wire_fail(fault, WIRE_BUSY,
                  "the queue for that disk is full; send the response yourself, or raise io_queue");
    }
    waiting_free(waiting);
    return false;
}

void admission_begin(struct peer *peer, const struct wire_request *request, struct text packet,
                     struct packet_fds *fds, uint64_t received_at)
{
    struct offer offer = {.received_at = received_at};
    struct wire_fault fault;
    struct opening opening = {.config = peer->worker->config,
                              .packet = packet,
                              .send = &request->send,
                              .fds = fds->fd,
                              .fd_count = fds->count,
                              .fault = &fault};
    enum opened opened =
        check_not_draining(&fault) ? prepare(&offer, &opening, peer) : OPEN_REFUSED;

    if (opened != OPEN_WOULD_WAIT || !defer(peer, &opening, fds, &offer))
        answer(peer, request, fds, opened, &offer, &fault);
}

struct peer *admission_awaited_by(struct list *link, uint64_t *id)
{
    const struct waiting *waiting = CONTAINER_OF(link, struct waiting, link);

    *id = waiting->request.id;
    return waiting->peer;
}
