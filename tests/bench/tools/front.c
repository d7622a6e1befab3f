#include "tests/bench/tools/front.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int poller = -1;
static visitor_fn *answer_head;

static int listen_on(int fd, const void *address, socklen_t size)
{
    /* The harness holds the port until we listen on it. */
    must(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), "SO_REUSEADDR");
    must(bind(fd, address, size), "bind");
    must(listen(fd, 4096), "listen");
    return fd;
}

int front_listen_tcp(const char *address, uint64_t port)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    int seconds = 10;

    if (inet_pton(AF_INET, address, &local.sin_addr) != 1)
        errx(2, "%s is no IPv4 address", address);
    must(setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds), "setsockopt");
    return listen_on(fd, &local, sizeof local);
}

int front_listen_unix(const char *path)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    int fd = must(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");

    if (snprintf(local.sun_path, sizeof local.sun_path, "%s", path) >= (int)sizeof local.sun_path)
        errx(2, "%s is too long for a socket's path", path);
    umask(0); /* nginx's workers are another user */
    return listen_on(fd, &local, sizeof local);
}

static int the_poller(void)
{
    if (poller < 0)
        poller = must(epoll_create1(0), "epoll_create1");
    return poller;
}

void visitor_watch(struct visitor *visitor, uint32_t events, visitor_fn *ready)
{
    struct epoll_event event = {events, {.ptr = visitor}};
    int change = visitor->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

    if (events != visitor->events)
        must(epoll_ctl(the_poller(), events ? change : EPOLL_CTL_DEL, visitor->fd, &event),
             "epoll_ctl");
    visitor->events = events;
    visitor->ready = ready;
}

void visitor_close(struct visitor *visitor)
{
    if (visitor->file >= 0)
        close(visitor->file);
    close(visitor->fd);
    free(visitor);
}

void visitor_read_head(struct visitor *visitor)
{
    size_t room = sizeof visitor->head - 1 - visitor->head_length;
    ssize_t got = recv(visitor->fd, visitor->head + visitor->head_length, room, 0);

    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        visitor_close(visitor);
        return;
    }
    visitor->head_length += (size_t)MAX(got, 0);
    visitor->head[visitor->head_length] = '\0';
    if (strstr(visitor->head, "\r\n\r\n"))
        answer_head(visitor);
    else
        visitor_watch(visitor, EPOLLIN, visitor_read_head);
}

const char *visitor_path(const struct visitor *visitor, const char *directory)
{
    static char path[PATH_MAX];
    const char *target = visitor->head + strcspn(visitor->head, "/");

    snprintf(path, sizeof path, "%s%.*s", directory, (int)strcspn(target, " \r"), target);
    if (strstr(path, "/.."))
        errx(1, "%s leaves the root", path);
    return path;
}

static void accept_visitors(struct visitor *listener)
{
    int fd;

    while ((fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
        struct visitor *visitor = malloc(sizeof *visitor);

        if (!visitor)
            err(1, "malloc");
        *visitor = (struct visitor){.fd = fd, .file = -1};
        visitor_read_head(visitor);
    }
    if (errno != EAGAIN)
        err(1, "accept4");
}

void front_run(int listener, visitor_fn *answer)
{
    struct visitor entrance = {.fd = listener};
    struct epoll_event events[64];

    signal(SIGPIPE, SIG_IGN);
    answer_head = answer;
    visitor_watch(&entrance, EPOLLIN, accept_visitors);
    puts("ready");
    fflush(stdout);
    for (;;) {
        int count = epoll_wait(the_poller(), events, ARRAY_LEN(events), -1);

        for (int i = 0; i < count; i++) {
            struct visitor *visitor = events[i].data.ptr;

            visitor->ready(visitor);
        }
    }
}
