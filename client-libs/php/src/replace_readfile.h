/* replace_readfile.h: takes over a readfile() that is plainly the whole body. */
#pragma once

void replace_readfile_install(void);
void replace_readfile_remove(void);
void replace_readfile_start_request(void);
