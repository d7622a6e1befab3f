#include "offloadd/control/quota.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* Kept free for the daemon's own fds, and for those of a packet that is then refused. */
#define FDS_SPARE_MAX 256
#define FDS_PER_WORKER 5
#define LIST_BYTES_MAX (256 * MIB)
#define LIST_BYTES_EACH_MAX (LIST_BYTES_MAX / 4 * 3)

struct usage {
    uint64_t transfers, fds, list_bytes;
};

struct account {
    struct account *next;
    uint32_t uid;
    struct usage used;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct account *accounts[256];
static struct usage total, total_max, each_max;

void quota_set_limits(const struct config *config, uint64_t fd_limit)
{
    uint64_t spare = MIN(FDS_SPARE_MAX, fd_limit / 8) + FDS_PER_WORKER * (config->workers + 2);
    uint64_t fds = fd_limit - MIN(spare, fd_limit);
    uint64_t transfers_each = MIN(config->max_transfers_per_uid, config->max_transfers);

    pthread_mutex_lock(&lock);
    total_max = (struct usage){config->max_transfers, fds, LIST_BYTES_MAX};
    each_max = (struct usage){transfers_each,
                              MAX(fds - fds / 5, fds * transfers_each / config->max_transfers),
                              LIST_BYTES_EACH_MAX};
    pthread_mutex_unlock(&lock);
}

/* The link that points to the account, or the empty one where it would go. */
static struct account **find(uint32_t uid)
{
    struct account **link = &accounts[uid % ARRAY_LEN(accounts)];

    while (*link && (*link)->uid != uid)
        link = &(*link)->next;
    return link;
}

static bool fits(uint32_t uid, struct usage own, struct charge charge, struct wire_fault *fault)
{
    if (charge.transfers > 0 && total.transfers >= total_max.transfers)
        return wire_fail(fault, WIRE_BUSY,
                         "the daemon is full, with %" PRIu64
                         " transfers; send the response yourself, or raise max_transfers",
                         total.transfers);
    if (charge.transfers > 0 && own.transfers >= each_max.transfers)
        return wire_fail(fault, WIRE_BUSY,
                         "uid %u has %" PRIu64
                         " transfers; send the response yourself, or raise max_transfers_per_uid",
                         uid, own.transfers);
    if (total.fds + charge.fds > total_max.fds || own.fds + charge.fds > each_max.fds)
        return wire_fail(fault, WIRE_BUSY,
                         "the daemon has no file descriptors to spare for uid %u; send the "
                         "response yourself, or raise its RLIMIT_NOFILE",
                         uid);
    if (charge.list_bytes > 0 && (total.list_bytes + charge.list_bytes > total_max.list_bytes ||
                                  own.list_bytes + charge.list_bytes > each_max.list_bytes))
        return wire_fail(fault, WIRE_BUSY,
                         "archives in progress hold %" PRIu64 " MiB of member lists, %" PRIu64
                         " of them for uid %u; send this one yourself",
                         total.list_bytes / MIB, own.list_bytes / MIB, uid);
    return true;
}

bool quota_take(uint32_t uid, struct charge charge, bool regardless, struct wire_fault *fault)
{
    pthread_mutex_lock(&lock);
    struct account **link = find(uid);
    bool taken = regardless || fits(uid, *link ? (*link)->used : (struct usage){0}, charge, fault);
    if (taken && !*link && (*link = calloc(1, sizeof **link)))
        (*link)->uid = uid;
    if (taken && *link) {
        (*link)->used.transfers += charge.transfers, total.transfers += charge.transfers;
        (*link)->used.fds += charge.fds, total.fds += charge.fds;
        (*link)->used.list_bytes += charge.list_bytes, total.list_bytes += charge.list_bytes;
    } else if (taken) {
        taken = wire_fail_memory(fault);
    }
    pthread_mutex_unlock(&lock);
    return taken;
}

void quota_give_back(uint32_t uid, struct charge charge)
{
    pthread_mutex_lock(&lock);
    struct account **link = find(uid), *account = *link;
    assert(account); /* it lasts while anything is charged to it */
    account->used.transfers -= charge.transfers, total.transfers -= charge.transfers;
    account->used.fds -= charge.fds, total.fds -= charge.fds;
    account->used.list_bytes -= charge.list_bytes, total.list_bytes -= charge.list_bytes;
    if (account->used.transfers == 0 && account->used.fds == 0) {
        *link = account->next;
        free(account);
    }
    pthread_mutex_unlock(&lock);
}

uint64_t quota_transfers(void)
{
    pthread_mutex_lock(&lock);
    uint64_t transfers = total.transfers;
    pthread_mutex_unlock(&lock);
    return transfers;
}
