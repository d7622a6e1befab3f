/* bench-sendfile: the least that serving a file can cost: a head, then sendfile until the end. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "tests/bench/tools/front.h"

static const char *root = ".";

static void send_more(struct visitor *visitor)
{
    ssize_t sent = sendfile(visitor->fd, visitor->file, &visitor->offset,
                            (size_t)(visitor->size - visitor->offset));

    if ((sent > 0 && visitor->offset < visitor->size) || (sent < 0 && errno == EAGAIN))
        visitor_watch(visitor, EPOLLOUT, send_more);
    else
        visitor_close(visitor);
}

static void answer(struct visitor *visitor)
{
    struct stat status;
    char head[128];

    visitor->file = must(open(visitor_path(visitor, root), O_RDONLY), "open");
    must(fstat(visitor->file, &status), "fstat");
    visitor->size = status.st_size;

    int length = snprintf(head, sizeof head,
                          "HTTP/1.1 200 OK\r\nContent-Length: %lld\r\nConnection: close\r\n\r\n",
                          (long long)visitor->size);
    if (send(visitor->fd, head, (size_t)length, MSG_MORE) == length)
        send_more(visitor);
    else
        visitor_close(visitor);
}

int main(int argc, char **argv)
{
    uint64_t port = 0;
    const struct argument known[] = {{"--port", .number = &port}, {"--root", .text = &root}};

    arguments_parse(argc, argv, known, ARRAY_LEN(known));
    front_run(front_listen_tcp("127.0.0.1", port), answer);
}
