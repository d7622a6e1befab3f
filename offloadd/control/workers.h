/* workers.h: starting the worker threads, and addressing them all. Main thread, unless noted. */
#pragma once

#include "offloadd/control/daemon.h"

/* Each returns 0 or -errno. Between the two, the workers exist but have no threads. */
int workers_create(struct config *config);
int workers_start(void);
void workers_stop(void);

/* Runs `visit` on every worker's thread, after all mail posted before, and waits for that. */
typedef void worker_visit_fn(struct worker *worker, void *argument);
void workers_visit(worker_visit_fn *visit, void *argument);
/* A paused worker still gets its mail, but reads no requests and runs no transfers. */
void workers_pause(bool paused);
/* Waits until messages in flight between the loops, and those that they cause, have arrived. */
void workers_settle(void);

/* Between these two no worker thread runs, and the caller may read their state. */
void workers_hold(void);
void workers_let_go(void);

/* Pings them, and returns whether an earlier ping has gone unanswered for seconds. */
bool workers_are_stalled(void);

/* Any thread. The worker with the fewest transfers; `preferred` if that is among them. */
struct worker *workers_least_loaded(struct worker *preferred);
/* Each in turn. */
struct worker *workers_next(void);
