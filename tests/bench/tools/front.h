/* front.h: the least of an HTTP server: it accepts connections and reads request heads. */
#pragma once

#include <limits.h>

#include "tests/bench/tools/common.h"

struct visitor;
typedef void visitor_fn(struct visitor *visitor);

/* A connection, or any other fd that the loop watches. */
struct visitor {
    int fd;
    uint32_t events; /* 0: not watched */
    visitor_fn *ready;
    size_t head_length;
    char head[1024]; /* terminated */

    /* For whoever answers. */
    int file; /* -1, or closed with the visitor */
    off_t offset, size;
    void *user;
};

int front_listen_tcp(const char *address, uint64_t port);
int front_listen_unix(const char *path);

/* Prints `ready`, then calls `answer` with each whole head. That call owns the visitor. */
_Noreturn void front_run(int listener, visitor_fn *answer);

/* With no events, the fd leaves the loop. */
void visitor_watch(struct visitor *visitor, uint32_t events, visitor_fn *ready);
void visitor_read_head(struct visitor *visitor);
/* `directory` followed by the request's target. It lasts until the next call. */
const char *visitor_path(const struct visitor *visitor, const char *directory);
void visitor_close(struct visitor *visitor);
