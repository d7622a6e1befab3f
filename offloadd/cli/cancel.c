/* cancel.c: `offloadd cancel ID`. */
#include "offloadd/cli/client.h"
#include "offloadd/cli/output.h"
#include "offloadd/config/value.h"

int command_cancel(const struct invocation *invocation)
{
    struct client client;
    uint64_t transfer = 0;

    if (!value_parse_number(SETTING_COUNT, invocation->operand, &transfer)) {
        complain("\"%s\" is not a transfer's number; offloadd top lists them", invocation->operand);
        return EXIT_USAGE;
    }
    return client_finish(&client, client_open(&client, invocation) &&
                                      client_call(&client, WIRE_OP_CANCEL, "transfer", transfer));
}
