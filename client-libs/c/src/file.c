#include "client-libs/c/src/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

static enum wire_error error_of_open(int error)
{
    switch (error) {
    case ENOENT:
    case ENOTDIR:
        return WIRE_NOT_FOUND;
    case EACCES:
    case EPERM:
        return WIRE_FORBIDDEN;
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return WIRE_BUSY;
    default:
        return WIRE_BAD_FILE;
    }
}

int file_open(const char *path, struct wire_fault *fault)
{
    /* O_NONBLOCK, or a FIFO at that path would hold us before we could turn it down. */
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));

    if (fd < 0)
        wire_fail(fault, error_of_open(errno), "cannot open %.200s: %m", path);
    return fd;
}

static bool has_false_sizes(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 &&
           (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

bool file_examine(int fd, bool allow_pipe, struct stat *status, struct wire_fault *fault)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0 || fstat(fd, status) < 0)
        return wire_fail(fault, WIRE_BAD_FILE, "cannot examine the file: %m");
    if ((flags & O_PATH) || (flags & O_ACCMODE) == O_WRONLY)
        return wire_fail(fault, WIRE_BAD_FILE, "the file is not open for reading; use O_RDONLY");
    if (allow_pipe && S_ISFIFO(status->st_mode))
        return true;
    if (!S_ISREG(status->st_mode))
        return wire_fail(fault, WIRE_BAD_FILE, "the source is not a regular file%s",
                         allow_pipe ? " or a pipe" : "");
    if (has_false_sizes(fd))
        return wire_fail(fault, WIRE_BAD_FILE,
                         "files in /proc and /sys have no true size; send one through a pipe");
    return true;
}

ssize_t file_read(int fd, void *data, size_t len, uint64_t offset)
{
    return TEMP_FAILURE_RETRY(pread(fd, data, len, (off_t)offset));
}
