#include "offloadd/os/metrics_listen.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BACKLOG 128

struct address {
    char host[256]; /* empty: every interface */
    const char *port;
};

static bool is_port(const char *port)
{
    unsigned long number = strtoul(port, NULL, 10);

    return !port[strspn(port, "0123456789")] && number >= 1 && number <= UINT16_MAX;
}

static bool parse(struct address *address, const char *text, struct buffer *errors)
{
    const char *colon = strrchr(text, ':');
    struct text host = {text, colon ? (size_t)(colon - text) : 0};
    bool bracketed = host.len > 2 && text[0] == '[' && colon[-1] == ']';

    if (bracketed)
        host = (struct text){text + 1, host.len - 2};
    if (!colon || !is_port(colon + 1) || host.len >= sizeof address->host ||
        (!bracketed && strcspn(text, ":[]") < host.len)) {
        buffer_add_string(errors, "metrics_listen must be HOST:PORT, such as 127.0.0.1:9180, "
                                  "[::1]:9180, or :9180 for every interface\n");
        return false;
    }
    memcpy(address->host, host.ptr, host.len);
    address->host[host.len] = '\0';
    address->port = colon + 1;
    return true;
}

bool metrics_address_check(const char *address, struct buffer *errors)
{
    struct address parsed;

    return parse(&parsed, address, errors);
}

/* Returns the socket, or -errno. */
static int listen_on(const struct addrinfo *info)
{
    static const int on = 1, off = 0;
    int fd = socket(info->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (info->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(fd, info->ai_addr, info->ai_addrlen) == 0 && listen(fd, BACKLOG) == 0)
        return fd;

    int error = errno;
    close(fd);
    return -error;
}

/* Returns the socket, or -1 with `*cause` set. */
static int listen_at(const char *host, const char *port, const char **cause)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int result = getaddrinfo(host, port, &hints, &found);

    if (result != 0) {
        *cause = gai_strerror(result);
        return -1;
    }
    result = -EADDRNOTAVAIL;
    for (struct addrinfo *info = found; info && result < 0 && result != -EADDRINUSE;
         info = info->ai_next)
        result = listen_on(info);
    freeaddrinfo(found);
    if (result < 0)
        *cause = strerror(-result);
    return MAX(result, -1);
}

int metrics_listen(const char *address, struct buffer *errors)
{
    struct address parsed;
    const char *cause = "";

    if (!parse(&parsed, address, errors))
        return -1;

    int fd = listen_at(parsed.host[0] ? parsed.host : "::", parsed.port, &cause);
    if (fd < 0 && !parsed.host[0]) /* a kernel without IPv6 */
        fd = listen_at("0.0.0.0", parsed.port, &cause);
    if (fd < 0)
        buffer_printf(errors,
                      "cannot listen on %s for metrics: %s: set metrics_listen to a free port on "
                      "an address of this host\n",
                      address, cause);
    return fd;
}
