#include "tests/bench/tools/response.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define END_BYTES 16

static void check_pattern(uint64_t offset, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != pattern_byte(offset + i))
            errx(1, "the byte at offset %" PRIu64 " is wrong", offset + i);
}

static void check_data(const struct response *response, const uint8_t *bytes, size_t size)
{
    uint64_t offset = response->offset + response->body_bytes;

    if (response->check == CHECK_LENGTH)
        return;
    if (response->check == CHECK_ALL || size <= END_BYTES) {
        check_pattern(offset, bytes, size);
        return;
    }
    check_pattern(offset, bytes, END_BYTES);
    check_pattern(offset + size - END_BYTES, bytes + size - END_BYTES, END_BYTES);
}

static const char *after_prefix(const char *line, const char *prefix)
{
    return strncasecmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : NULL;
}

static void take_status_line(struct response *response, const char *line)
{
    const char *space = strchr(line, ' ');

    response->status = space ? (unsigned)strtoul(space, NULL, 10) : 0;
    if (response->status != 200 && response->status != 206)
        errx(1, "the server answered: %s", line);
    response->left = UNKNOWN;
}

static void take_head_line(struct response *response, const char *line)
{
    const char *length = after_prefix(line, "Content-Length:");

    if (response->status == 0)
        take_status_line(response, line);
    else if (length)
        response->left = strtoull(length, NULL, 10);
    else if (after_prefix(line, "Transfer-Encoding:"))
        response->chunked = true;
    else if (!*line && response->chunked)
        response->state = RESPONSE_CHUNK_SIZE;
    else if (!*line)
        response->state = response->left ? RESPONSE_DATA : RESPONSE_WHOLE;
}

static void take_line(struct response *response, const char *line)
{
    char *end;

    switch (response->state) {
    case RESPONSE_HEAD:
        take_head_line(response, line);
        break;
    case RESPONSE_CHUNK_SIZE:
        response->left = strtoull(line, &end, 16);
        if (end == line)
            errx(1, "a chunk has no size");
        response->state = response->left ? RESPONSE_DATA : RESPONSE_TRAILER;
        break;
    case RESPONSE_CHUNK_END:
        if (*line)
            errx(1, "a chunk is longer than it said");
        response->state = RESPONSE_CHUNK_SIZE;
        break;
    default:
        if (!*line)
            response->state = RESPONSE_WHOLE;
    }
}

static void take_line_byte(struct response *response, char byte)
{
    if (byte == '\n') {
        response->line[response->line_length] = '\0';
        response->line_length = 0;
        take_line(response, response->line);
    } else if (byte != '\r' && response->line_length < sizeof response->line - 1) {
        response->line[response->line_length++] = byte;
    }
}

void response_skip(struct response *response, size_t size)
{
    response->body_bytes += size;
    if (response->left == UNKNOWN)
        return;
    response->left -= size;
    if (response->left == 0)
        response->state = response->chunked ? RESPONSE_CHUNK_END : RESPONSE_WHOLE;
}

void response_feed(struct response *response, const uint8_t *bytes, size_t size)
{
    for (const uint8_t *end = bytes + size; bytes < end;) {
        if (response->state == RESPONSE_WHOLE)
            errx(1, "bytes follow the end of the response");
        if (response->state != RESPONSE_DATA) {
            take_line_byte(response, (char)*bytes++);
            continue;
        }
        size_t data = MIN((size_t)(end - bytes), response->left);
        check_data(response, bytes, data);
        response_skip(response, data);
        bytes += data;
    }
}

void response_closed(const struct response *response)
{
    bool ends_at_close = response->state == RESPONSE_DATA && response->left == UNKNOWN;

    if (response->state != RESPONSE_WHOLE && !ends_at_close)
        errx(1, "a response was cut short after %" PRIu64 " bytes of body", response->body_bytes);
}
