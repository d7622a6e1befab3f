/* reload.c: `offloadd reload`. Unlike SIGHUP, it learns whether the new settings were taken. */
#include "offloadd/cli/client.h"

int command_reload(const struct invocation *invocation)
{
    struct client client;

    return client_finish(&client, client_open(&client, invocation) &&
                                      client_call(&client, WIRE_OP_RELOAD, NULL, 0));
}
