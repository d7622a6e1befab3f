/* quota.h: transfers, fds and memory in use, overall and for each uid. Any thread. */
#pragma once

#include "offloadd/config/config.h"

struct charge {
    uint32_t transfers, fds;
    uint32_t list_bytes; /* of an archive's members */
};

/* `fd_limit` is RLIMIT_NOFILE. What is in use stays, even past lowered limits. */
void quota_set_limits(const struct config *config, uint64_t fd_limit);

/* Fails as `busy`. With `regardless`, only when out of memory. */
bool quota_take(uint32_t uid, struct charge charge, bool regardless, struct wire_fault *fault);
void quota_give_back(uint32_t uid, struct charge charge);

uint64_t quota_transfers(void);
