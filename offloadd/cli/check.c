#include <stdio.h>

#include "offloadd/cli/command.h"

int command_check(const struct invocation *invocation)
{
    struct buffer errors = {0};
    struct config *config = config_load(&invocation->daemon.sources, &errors);

    fputs(config ? "ok\n" : buffer_string(&errors), config ? stdout : stderr);
    buffer_free(&errors);
    config_unref(config);
    return !config;
}
