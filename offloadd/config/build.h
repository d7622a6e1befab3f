/* build.h: from a draft to a config. */
#pragma once

#include "offloadd/config/draft.h"
#include "offloadd/os/limits.h"

/* Returns one reference, or NULL if the draft held a mistake, now in its `errors`. */
struct config *config_build(struct draft *draft, const struct limits *limits);
