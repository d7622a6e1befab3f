/* response.h: follows one HTTP response as it arrives. A wrong one ends the program. */
#pragma once

#include "tests/bench/tools/common.h"

enum response_check {
    CHECK_LENGTH, /* any content */
    CHECK_ENDS,   /* the first and last bytes of every read follow the pattern */
    CHECK_ALL
};

enum response_state {
    RESPONSE_HEAD,
    RESPONSE_DATA,
    RESPONSE_CHUNK_SIZE,
    RESPONSE_CHUNK_END,
    RESPONSE_TRAILER,
    RESPONSE_WHOLE
};

/* Starts zeroed, but for `check` and `offset`. */
struct response {
    enum response_check check;
    uint64_t offset; /* of the body in the pattern */

    enum response_state state;
    bool chunked;
    unsigned status;
    uint64_t left; /* of the body or chunk; UNKNOWN when the close ends it */
    uint64_t body_bytes;
    size_t line_length;
    char line[64]; /* longer lines are cut: none that we read is longer */
};

void response_feed(struct response *response, const uint8_t *bytes, size_t size);
/* Counts body bytes that were dropped unseen, at most `left` of them. */
void response_skip(struct response *response, size_t size);
void response_closed(const struct response *response);
