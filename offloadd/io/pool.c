#include "offloadd/io/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static struct {
    pthread_mutex_t lock;
    struct pages pages;
    char *base;
    size_t units;
    char *taken; /* a flag per unit */
    atomic_size_t units_used;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool pool_start(uint64_t size, enum hugepages_mode mode, struct buffer *errors)
{
    if (!pages_map(&pool.pages, size, mode, errors))
        return false;

    size_t misaligned = -(uintptr_t)pool.pages.base % POOL_UNIT;
    pool.base = pool.pages.base + misaligned;
    pool.units = MIN(size, pool.pages.size - misaligned) / POOL_UNIT;
    pool.taken = calloc(pool.units, 1);
    if (!pool.taken)
        buffer_add_string(errors, "out of memory for the buffer pool: lower buffer_memory\n");
    return pool.taken != NULL;
}

/* The lowest free run, so that a quiet daemon touches few pages. */
char *pool_take(size_t size)
{
    size_t units = size / POOL_UNIT;
    char *buffer = NULL;

    pthread_mutex_lock(&pool.lock);
    for (size_t at = 0; !buffer && at + units <= pool.units; at += units) {
        if (memchr(pool.taken + at, true, units))
            continue;
        memset(pool.taken + at, true, units);
        pool.units_used += units;
        buffer = pool.base + at * POOL_UNIT;
    }
    pthread_mutex_unlock(&pool.lock);
    return buffer;
}

void pool_give_back(const char *buffer, size_t size)
{
    pthread_mutex_lock(&pool.lock);
    memset(pool.taken + (size_t)(buffer - pool.base) / POOL_UNIT, false, size / POOL_UNIT);
    pool.units_used -= size / POOL_UNIT;
    pthread_mutex_unlock(&pool.lock);
}

bool pool_is_tight(void)
{
    return pool.units_used > pool.units / 2;
}

uint64_t pool_used(void)
{
    return pool.units_used * POOL_UNIT;
}

const struct pages *pool_pages(void)
{
    return &pool.pages;
}
