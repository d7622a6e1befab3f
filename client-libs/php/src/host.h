/* host.h: finds the connection that each SAPI answers on, and takes it away. */
#pragma once

#include "module.h"

struct host {
    int fd; /* the SAPI's own; -1 if not known */
    enum offload_framing framing;
    uint16_t fastcgi_id;
    /* Why the connection cannot be handed over, or NULL. */
    const char *obstacle, *explanation;
};

struct host host_find(void);

/* Sends what the SAPI still holds from before this response: log records, or an earlier reply. */
void host_flush_earlier(const struct host *host);
/* Asks the server to leave the body as it is. */
void host_forbid_compression(void);
/* Points the SAPI's fd at /dev/null, so nothing it writes, shuts down or closes has any effect. */
void host_release(const struct host *host);
/* Ends a response that went through the SAPI in a way that the client cannot take for whole. */
void host_cut(const struct host *host);
