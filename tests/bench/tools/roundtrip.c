/*
 * bench-roundtrip: the least a hand-off can cost. One process sends a packet with a TCP socket and
 * a file attached; another receives it, replies and closes them. Prints percentiles as JSON.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/tools/common.h"

enum {
    REQUEST_SIZE = 300,
    REPLY_SIZE = 48,
    FD_COUNT = 2
};

struct packet {
    char bytes[REQUEST_SIZE];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FD_COUNT * sizeof(int))];
    struct iovec part;
    struct msghdr message;
};

static struct cmsghdr *packet_init(struct packet *packet)
{
    *packet = (struct packet){
        .part = {packet->bytes, sizeof packet->bytes},
        .message = {.msg_iov = &packet->part,
                    .msg_iovlen = 1,
                    .msg_control = packet->control,
                    .msg_controllen = sizeof packet->control},
    };
    return (struct cmsghdr *)(void *)packet->control;
}

static void answer_until_closed(int channel)
{
    struct packet packet;
    struct cmsghdr *rights = packet_init(&packet);
    int fds[FD_COUNT];

    while (must((int)recvmsg(channel, &packet.message, MSG_CMSG_CLOEXEC), "recvmsg") > 0) {
        write_all(channel, packet.bytes, REPLY_SIZE);
        memcpy(fds, CMSG_DATA(rights), sizeof fds);
        for (size_t i = 0; i < FD_COUNT; i++)
            must(close(fds[i]), "close");
    }
}

static uint64_t time_round_trip(int channel, const int fds[FD_COUNT])
{
    struct packet packet;
    struct cmsghdr *rights = packet_init(&packet);

    rights->cmsg_len = CMSG_LEN(FD_COUNT * sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), fds, FD_COUNT * sizeof(int));

    uint64_t start = now_ns();
    must((int)sendmsg(channel, &packet.message, 0), "sendmsg");
    must(recv(channel, packet.bytes, sizeof packet.bytes, 0) == REPLY_SIZE ? 0 : -1, "recv");
    return now_ns() - start;
}

int main(int argc, char **argv)
{
    uint64_t count = 1000;
    uint64_t pause_us = 0;
    uint64_t receiver_cpu = UNKNOWN;
    const struct argument known[] = {
        {"--count", .number = &count},
        {"--pause-us", .number = &pause_us},
        {"--receiver-cpu", .number = &receiver_cpu},
    };
    int channel[2];

    arguments_parse(argc, argv, known, ARRAY_LEN(known));
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel), "socketpair");
    if (must(fork(), "fork") == 0) {
        close(channel[0]);
        if (receiver_cpu != UNKNOWN)
            pin_to_cpu(receiver_cpu);
        answer_until_closed(channel[1]);
        return 0;
    }
    close(channel[1]);

    const int fds[FD_COUNT] = {must(socket(AF_INET, SOCK_STREAM, 0), "socket"),
                               must(open("/proc/self/exe", O_RDONLY), "open")};
    static struct durations trips;
    for (uint64_t i = 0; i < count; i++) {
        if (pause_us)
            usleep((useconds_t)pause_us);
        durations_add(&trips, time_round_trip(channel[0], fds));
    }
    close(channel[0]);
    wait(NULL);
    printf("{\"p50_us\": %.2f, \"p99_us\": %.2f}\n", durations_percentile_us(&trips, 50),
           durations_percentile_us(&trips, 99));
    return 0;
}
