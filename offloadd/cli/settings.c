/* settings.c: `offloadd settings`. */
#include "offloadd/config/settings.h"
#include "offloadd/cli/command.h"
#include "offloadd/cli/output.h"

int command_settings(const struct invocation *invocation)
{
    struct buffer out = {0};

    (void)invocation;
    settings_reference(&out);
    return output_flush(&out);
}
