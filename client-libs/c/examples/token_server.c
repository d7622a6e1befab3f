/*
 * token_server.c: one thread that checks a token, hands each download to offloadd, and takes the
 * connection back for keep-alive. It listens on loopback only.
 *
 *     TOKEN=secret token-server DIRECTORY PORT [--no-offload]
 *
 *     GET /files/NAME?token=secret   a file in DIRECTORY
 *     GET /busy                      microseconds that this thread has spent working so far
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include <offload.h>

struct connection {
    int fd, file;
    struct offload_request *request;
    size_t head_len, input_len;
    char input[8192]; /* a request's head, and whatever the client has sent behind it */
};

static struct offload_client *client; /* NULL with --no-offload */
static const char *token;
static int directory, epoll;
static long long busy_microseconds;

static long long microseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* One event at a time: epoll must stay silent about a connection while the daemon has it. */
static bool watch_once(int operation, struct connection *connection)
{
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.ptr = connection}};

    return epoll_ctl(epoll, operation, connection->fd, &event) == 0;
}

static void close_connection(struct connection *connection)
{
    /* The daemon's copy would keep the registration alive after close(). */
    epoll_ctl(epoll, EPOLL_CTL_DEL, connection->fd, NULL);
    close(connection->fd);
    offload_request_free(connection->request);
    free(connection);
}

/* For a connection that is ours. A frozen daemon's queue may hold a copy, which outlives close().
 */
static void end_connection(struct connection *connection)
{
    shutdown(connection->fd, SHUT_WR);
    close_connection(connection);
}

static void answer_and_close(struct connection *connection, const char *status, const char *body)
{
    char response[256];
    int len = snprintf(response, sizeof response,
                       "HTTP/1.1 %s\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s", status,
                       strlen(body), body);

    send(connection->fd, response, (size_t)len, MSG_NOSIGNAL);
    end_connection(connection);
}

/* Returns whether the connection lives on for another request. */
static bool finish_response(struct connection *connection, const struct offload_result *result)
{
    if (offload_result_kind(result) == OFFLOAD_REFUSED) {
        fprintf(stderr, "cannot serve: %s\n", offload_result_message(result));
        answer_and_close(connection, "400 Bad Request", "");
        return false;
    }
    if (!offload_result_reusable(result)) {
        close_connection(connection);
        return false;
    }
    connection->input_len -= connection->head_len;
    memmove(connection->input, connection->input + connection->head_len, connection->input_len);
    return true;
}

/* This holds up every other client until the download has ended. */
static bool serve_here(struct connection *connection)
{
    const struct offload_result *result = offload_serve(connection->fd, connection->request);

    close(connection->file);
    return finish_response(connection, result);
}

/* Takes the same time wherever they differ. */
static bool is_token(const char *given)
{
    size_t len = strlen(token);
    int difference = 0;

    if (strlen(given) != len)
        return false;
    for (size_t i = 0; i < len; i++)
        difference |= given[i] ^ token[i];
    return difference == 0;
}

/* Returns whether the response is over already, and the connection ready for the next request. */
static bool send_file(struct connection *connection, const char *name)
{
    connection->file = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (connection->file < 0) {
        answer_and_close(connection, "404 Not Found", "");
        return false;
    }
    offload_request_reset(connection->request);
    offload_request_head(connection->request, connection->input, connection->head_len);
    offload_request_file(connection->request, connection->file, name);
    offload_request_private(connection->request, true);
    offload_request_keep(connection->request, true);

    if (client && offload_submit(client, connection->fd, connection->request, connection))
        return false;
    return serve_here(connection);
}

static bool route(struct connection *connection)
{
    char method[8] = "", target[1024] = "", name[256] = "", given[256] = "", text[32];

    sscanf(connection->input, "%7s %1023s", method, target);
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        answer_and_close(connection, "501 Not Implemented", "");
    } else if (strcmp(target, "/busy") == 0 && strcmp(method, "GET") == 0) {
        snprintf(text, sizeof text, "%lld\n", busy_microseconds);
        answer_and_close(connection, "200 OK", text);
    } else if (sscanf(target, "/files/%255[^/?]?token=%255s", name, given) < 1 || name[0] == '.') {
        answer_and_close(connection, "404 Not Found", "");
    } else if (!is_token(given)) {
        answer_and_close(connection, "403 Forbidden", "");
    } else {
        return send_file(connection, name);
    }
    return false;
}

/* Handles the requests that have come in whole, and then waits for more. */
static void carry_on(struct connection *connection)
{
    for (;;) {
        connection->input[connection->input_len] = '\0';

        const char *end = strstr(connection->input, "\r\n\r\n");

        if (!end)
            break;
        connection->head_len = (size_t)(end - connection->input) + strlen("\r\n\r\n");
        if (!route(connection))
            return;
    }
    if (connection->input_len == sizeof connection->input - 1)
        answer_and_close(connection, "431 Request Header Fields Too Large", "");
    else if (!watch_once(EPOLL_CTL_MOD, connection))
        end_connection(connection);
}

static void on_input(struct connection *connection)
{
    ssize_t count = recv(connection->fd, connection->input + connection->input_len,
                         sizeof connection->input - 1 - connection->input_len, 0);

    if (count == 0 || (count < 0 && errno != EAGAIN)) {
        end_connection(connection);
        return;
    }
    connection->input_len += count > 0 ? (size_t)count : 0;
    carry_on(connection);
}

static void on_result(const struct offload_result *result)
{
    struct connection *connection = offload_result_user(result);

    switch (offload_result_kind(result)) {
    case OFFLOAD_ACCEPTED:
        close(connection->file);
        break;
    case OFFLOAD_REFUSED:
        fprintf(stderr, "serving it here: %s: %s\n", offload_result_reason(result),
                offload_result_message(result));
        if (serve_here(connection))
            carry_on(connection);
        break;
    case OFFLOAD_DONE:
        if (finish_response(connection, result))
            carry_on(connection);
        break;
    }
}

static void on_connection(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct connection *connection = fd < 0 ? NULL : calloc(1, sizeof *connection);

    if (!connection) {
        if (fd >= 0)
            close(fd);
        return;
    }
    connection->fd = fd;
    connection->request = offload_request_new();
    if (!connection->request || !watch_once(EPOLL_CTL_ADD, connection))
        close_connection(connection);
} /* NOLINT(clang-analyzer-unix.Malloc): epoll holds the pointer */

static void check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static int listen_on(uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    check(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0,
          "cannot listen");
    fprintf(stderr, "listening on http://127.0.0.1:%d\n", ntohs(address.sin_port));
    return fd;
}

static void watch_for_good(int fd, void *tag)
{
    struct epoll_event event = {EPOLLIN, {.ptr = tag}};

    check(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0, "cannot watch an fd");
}

static void run(int listener)
{
    watch_for_good(listener, &listener);
    if (client)
        watch_for_good(offload_client_fd(client), client);

    for (;;) {
        struct epoll_event events[64];
        int count = epoll_wait(epoll, events, 64, client ? offload_client_due(client) : -1);
        long long woke_at = microseconds();
        const struct offload_result *result;

        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr == &listener)
                on_connection(listener);
            else if (events[i].data.ptr != client)
                on_input(events[i].data.ptr);
        }
        while (client && (result = offload_next(client)))
            on_result(result);
        busy_microseconds += microseconds() - woke_at;
    }
}

int main(int argc, char **argv)
{
    bool no_offload = argc == 4 && strcmp(argv[3], "--no-offload") == 0;
    char *end = "";
    long port = argc == 3 || no_offload ? strtol(argv[2], &end, 10) : -1;

    token = getenv("TOKEN");
    if (port < 0 || port > UINT16_MAX || *end || !token || !*token) {
        fprintf(stderr, "Usage: TOKEN=secret %s DIRECTORY PORT [--no-offload]\n", argv[0]);
        return 2;
    }
    directory = open(argv[1], O_PATH | O_DIRECTORY | O_CLOEXEC);
    check(directory >= 0, argv[1]);
    epoll = epoll_create1(EPOLL_CLOEXEC);
    check(epoll >= 0, "epoll_create1");
    if (!no_offload) {
        client = offload_client_new(NULL);
        check(client != NULL, "offload_client_new");
    }
    run(listen_on((uint16_t)port));
}
