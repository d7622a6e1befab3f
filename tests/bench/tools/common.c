#include "tests/bench/tools/common.h"

#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

int must(int result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

void pin_to_cpu(uint64_t cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    must(sched_setaffinity(0, sizeof set, &set), "sched_setaffinity");
}

void write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;)
        done += (size_t)must((int)write(fd, (const char *)bytes + done, size - done), "write");
}

static const struct argument *argument_named(const char *name, const struct argument *known,
                                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, known[i].name) == 0)
            return &known[i];
    errx(2, "unknown option %s", name);
}

static uint64_t number_of(const char *name, const char *text)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10);

    if (end == text || *end)
        errx(2, "%s takes a whole number, not %s", name, text);
    return number;
}

void arguments_parse(int argc, char **argv, const struct argument *known, size_t count)
{
    for (int i = 1; i < argc; i++) {
        const struct argument *argument = argument_named(argv[i], known, count);

        if (argument->flag)
            *argument->flag = true;
        else if (++i == argc)
            errx(2, "%s needs a value", argument->name);
        else if (argument->text)
            *argument->text = argv[i];
        else
            *argument->number = number_of(argument->name, argv[i]);
    }
}

void durations_add(struct durations *durations, uint64_t ns)
{
    if (durations->count == durations->capacity) {
        durations->capacity = MAX(4096, durations->capacity * 2);
        durations->ns = reallocarray(durations->ns, durations->capacity, sizeof ns);
        if (!durations->ns)
            err(1, "reallocarray");
    }
    durations->ns[durations->count++] = ns;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

double durations_percentile_us(struct durations *durations, size_t percent)
{
    if (durations->count == 0)
        return 0;
    qsort(durations->ns, durations->count, sizeof *durations->ns, ascending);

    size_t rank = (durations->count * percent + 99) / 100;
    return (double)durations->ns[MAX(rank, 1) - 1] / NS_PER_US;
}
