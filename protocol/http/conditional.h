/* conditional.h: the preconditions of a GET or HEAD (RFC 9110 §13). */
#pragma once

#include "protocol/http/head.h"

struct http_validators {
    struct text etag; /* empty for none */
    bool has_mtime;
    int64_t mtime;
};

/* Returns 412, 304, or 200 to go on. */
unsigned http_preconditions(const struct http_head *head, const struct http_validators *validators,
                            int64_t now);

/* The value of Range, or absent text if there is none, it repeats, or If-Range fails. */
struct text http_range_in_force(const struct http_head *head,
                                const struct http_validators *validators, int64_t now);
