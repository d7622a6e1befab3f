/* fuzz.h: what each fuzz target defines. A broken invariant is a failed assert(). */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
