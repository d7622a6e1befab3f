/* replay.c: runs a fuzz target over a folder of inputs, in builds without libFuzzer. */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

static void replay(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        err(1, "%s", name);

    /* Of the exact size, so that ASan sees a read past the end. */
    size_t size = (size_t)info.st_size;
    uint8_t *data = malloc(size > 0 ? size : 1);

    if (!data || read(fd, data, size) != info.st_size)
        err(1, "%s", name);
    close(fd);
    warnx("%s", name);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int argc, char **argv)
{
    size_t inputs = 0;

    if (argc != 2)
        errx(2, "give one folder of inputs");

    DIR *folder = opendir(argv[1]);

    if (!folder)
        err(1, "%s", argv[1]);
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] != '.') {
            replay(dirfd(folder), entry->d_name);
            inputs++;
        }
    }
    closedir(folder);
    if (inputs == 0)
        errx(1, "%s holds no inputs", argv[1]);
    return 0;
}
