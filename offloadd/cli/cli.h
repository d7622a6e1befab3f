/* cli.h: the command line. */
#pragma once

#include "offloadd/config/config.h"

struct daemon_options {
    struct config_sources sources; /* --socket is among the overrides */
    bool takeover;
};

/* Runs the daemon until it stops, and returns the exit status. */
typedef int cli_daemon_fn(const struct daemon_options *options);

/* Runs the subcommand that `argv` names, or else `daemon`. Returns the exit status. */
int cli_main(int argc, char **argv, cli_daemon_fn *daemon);
