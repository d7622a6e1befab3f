/* connection.h: the client's socket. Its flags and options are shared with the app's copy. */
#pragma once

#include <netinet/in.h>

#include "offloadd/config/config.h"
#include "offloadd/loop/loop.h"
#include "offloadd/state/state.h"

#define CONNECTION_ADDRESS_MAX INET6_ADDRSTRLEN

struct connection {
    int fd;
    int error;        /* why it broke, or 0 */
    uint32_t watched; /* epoll events */
    bool is_tcp : 1;
    bool is_loopback : 1;
    bool goes_back : 1; /* to the app, so its input is not ours and our changes are undone */
    bool is_full : 1;
    bool input_ended : 1;
    bool output_ended : 1;
    bool tuned : 1;
    bool resets_on_close : 1;
    uint8_t queue_doublings; /* of the limit on unsent bytes, under `tcp_notsent_lowat = auto` */
    struct original_settings *original; /* only if it goes back */
};

/* Any thread. Looks, and changes nothing. The fd stays the caller's. */
bool connection_examine(struct connection *connection, int fd, char address[CONNECTION_ADDRESS_MAX],
                        struct wire_fault *fault);

/*
 * Once the transfer is ours: an inherited SO_LINGER would make close wait, or reset. With
 * `close_looks_whole`, our death resets the connection, until the output has ended.
 */
void connection_claim(struct connection *connection, bool close_looks_whole);
/* Before any but a lone small write. Returns false if the socket could still block. */
bool connection_tune(struct connection *connection, const struct config *config, bool cork);
/* Under `tcp_notsent_lowat = auto`: suits the limit to a peer that takes `rate` bytes a second. */
void connection_size_queue(struct connection *connection, uint64_t rate);
/* A write would block. Call before waiting for room. */
void connection_note_full(struct connection *connection, const struct config *config);

/* Adds `events` to those that schedule `task`. Returns false when epoll refuses. */
bool connection_watch(struct connection *connection, struct task *task, uint32_t events);
/* Takes the task's events in, and discards input. Schedules the task if some is left. */
void connection_absorb(struct connection *connection, struct task *task);

/* Bytes written that a TCP peer has not acknowledged, or a Unix peer not read (roughly). */
uint32_t connection_unconfirmed(const struct connection *connection);

void connection_end_output(struct connection *connection);
/* Drops what is queued and makes the peer's next read fail, whoever else holds the socket. */
void connection_reset(struct connection *connection);
/* Lifts the limit on queued bytes, for last words. */
void connection_make_room(struct connection *connection);

/* Undoes our changes, if it goes back to the app. */
void connection_put_back(struct connection *connection);
/* Stops watching. Returns the fd, now the caller's. */
int connection_release(struct connection *connection, struct task *task);

void connection_save(const struct connection *connection, struct state_writer *writer);
void connection_restore(struct connection *connection, struct state_reader *reader,
                        const msgpack_object *saved);
