#include "offloadd/os/read_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int read_all(struct buffer *out, int fd, size_t max)
{
    char chunk[4096];

    for (size_t total = 0; total <= max;) {
        ssize_t n = read(fd, chunk, sizeof chunk);
        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0)
            return -errno;
        if (n == 0)
            return out->failed ? -ENOMEM : 0;
        buffer_add(out, chunk, (size_t)n);
        total += (size_t)n;
    }
    return -EFBIG;
}

int read_file(struct buffer *out, const char *path, size_t max)
{
    /* Opening a FIFO that nobody writes to would otherwise wait for ever. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return -errno;

    int result = fcntl(fd, F_SETFL, 0) < 0 ? -errno : read_all(out, fd, max);
    close(fd);
    return result;
}

uint64_t read_file_number(const char *path, size_t index)
{
    struct buffer contents = {0};
    uint64_t number = UNKNOWN;

    if (read_file(&contents, path, 4 * KIB) == 0) {
        const char *word = buffer_string(&contents);
        for (; index > 0; index--) {
            word += strcspn(word, " \t");
            word += strspn(word, " \t");
        }
        if (isdigit((unsigned char)*word))
            number = strtoull(word, NULL, 10);
    }
    buffer_free(&contents);
    return number;
}
