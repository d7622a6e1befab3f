/* background.h: threads that do output which may get stuck. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The thread blocks every signal. Returns 0 or -errno. */
int background_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* Returns false if it is still running after `seconds`: what it uses must then never be freed. */
bool background_join(pthread_t thread, unsigned seconds);
