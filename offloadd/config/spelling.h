/* spelling.h: finding the name that a user meant. */
#pragma once

/* Lower is nearer. Ignores case, and all but the first 64 bytes of each. */
unsigned spelling_distance(const char *typed, const char *name);
