/* thread.h: threads that leave signals to the main one. */
#pragma once

#include <pthread.h>

/* `name` shows in top and perf. Returns 0 or -errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
