/* thread.h: threads that leave signals to the main one. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* `name` shows in top and perf. Returns 0 or -errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* Returns false if it is still running after `seconds`: what it uses must then never be freed. */
bool thread_join_within(pthread_t thread, unsigned seconds);
