/* hooks.h: stands between PHP and the SAPI, to see each field as it is set and the head as it
 * leaves. */
#pragma once

void hooks_install(void);
void hooks_remove(void);
