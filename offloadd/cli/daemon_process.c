#include "offloadd/cli/daemon_process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "offloadd/os/read_file.h"

/* Where `wanted` stands in that file, which is read into `contents`; or NULL. */
static const char *find(struct buffer *contents, uint64_t pid, const char *file, const char *wanted)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRIu64 "/%s", pid, file);
    buffer_free(contents);
    if (read_file(contents, path, 64 * KIB) < 0)
        return NULL;
    return strstr(buffer_string(contents), wanted);
}

uint64_t daemon_process_number(uint64_t pid, const char *file, const char *label)
{
    struct buffer contents = {0};
    const char *found =
        find(&contents, pid, "comm", "offloadd") ? find(&contents, pid, file, label) : NULL;
    uint64_t number = found ? strtoull(found + strlen(label), NULL, 10) : UNKNOWN;

    buffer_free(&contents);
    return number;
}
