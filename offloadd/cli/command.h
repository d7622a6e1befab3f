/* command.h: the subcommands. Each returns the exit status. */
#pragma once

#include "offloadd/cli/cli.h"

#define EXIT_USAGE 2

struct invocation {
    struct daemon_options daemon;
    const char *program; /* argv[0] */
    const char *operand; /* or NULL */
    const char *sort;    /* or NULL */
    bool json, once;
    uint64_t timeout; /* for the daemon's answer, in milliseconds */
};

int command_check(const struct invocation *invocation);
