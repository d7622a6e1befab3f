#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "offloadd/os/page_cache.h"

#include <cmocka.h>

#define SPAN (2 * MIB)

/* Replaces libc's: a disk so quick that a read which may not wait gets its bytes all the same. */
ssize_t read_from_instant_disk(int fd, const struct iovec *parts, int count, int64_t offset,
                               int flags) __asm__("preadv64v2");
ssize_t read_from_instant_disk(int fd, const struct iovec *parts, int count, int64_t offset,
                               int flags)
{
    return syscall(SYS_preadv2, fd, parts, count, (long)offset, 0L, flags & ~RWF_NOWAIT);
}

static int written_file(void)
{
    static const char zeroes[SPAN];
    int fd = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);

    assert_int_equal(write(fd, zeroes, SPAN), SPAN);
    return fd;
}

static void evict(int fd)
{
    assert_int_equal(fdatasync(fd), 0);
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
}

static enum residency probe_as_a_stranger(int fd, bool leave_no_trace)
{
    struct cache_probe probe = {.no_cachestat = true, .leave_no_trace = leave_no_trace};

    return page_cache_probe(&probe, fd, FILE_SYSTEM_LOCAL, 0, SPAN);
}

static void a_sample_that_took_the_disk_is_a_miss_however_quick(void **state)
{
    int fd = written_file();

    (void)state;
    assert_int_equal(probe_as_a_stranger(fd, false), RESIDENCY_CACHED);
    evict(fd);
    if (!page_cache_fill(fd, 0, SPAN)) {
        print_message("the kernel does not count this file's disk reads\n");
        skip();
    }
    for (int leave_no_trace = 0; leave_no_trace < 2; leave_no_trace++) {
        evict(fd);
        assert_int_equal(probe_as_a_stranger(fd, leave_no_trace), RESIDENCY_COLD);
    }
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_that_took_the_disk_is_a_miss_however_quick),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
