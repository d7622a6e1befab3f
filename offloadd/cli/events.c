/* events.c: `offloadd events`. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "offloadd/cli/client.h"
#include "offloadd/cli/output.h"

/* Returns false once nobody reads our output, as after `offloadd events | head -1`. */
static bool await_event(const struct client *client)
{
    struct pollfd watched[] = {{.fd = client->fd, .events = POLLIN}, {.fd = STDOUT_FILENO}};

    while (poll(watched, ARRAY_LEN(watched), -1) < 0)
        continue;
    return watched[1].revents == 0;
}

static int print_event(const msgpack_object *event, uint64_t *dropped)
{
    uint64_t dropped_now = wire_get_uint(event, "dropped", *dropped);
    struct buffer out = {0};

    if (!text_equal(wire_get_text(event, "event"), TEXT("transfer")))
        return EXIT_SUCCESS;
    if (dropped_now > *dropped)
        complain("%" PRIu64 " events were dropped, as this output is read too slowly",
                 dropped_now - *dropped);
    *dropped = dropped_now;
    buffer_add_text(&out, wire_get_text(event, "line"));
    buffer_add_string(&out, "\n");
    return output_flush(&out);
}

int command_events(const struct invocation *invocation)
{
    struct client client;
    uint64_t dropped = 0;
    int status = EXIT_SUCCESS;

    if (!client_open(&client, invocation) || !client_call(&client, WIRE_OP_SUBSCRIBE, NULL, 0))
        return client_finish(&client, false);
    complain("waiting for transfers to end");
    while (status == EXIT_SUCCESS && await_event(&client)) {
        const msgpack_object *event = client_receive(&client);
        if (!event)
            return client_finish(&client, false);
        status = print_event(event, &dropped);
    }
    client_close(&client);
    return status;
}
