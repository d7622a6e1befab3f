/* closer.h: closing fds that came from an app, where close() may wait. Any thread. */
#pragma once

/*
 * Takes `fd`, which may be of any kind, or -1. It is closed on a disk thread if it is an unlinked
 * or written file, is on a remote file system, or is a socket with SO_LINGER.
 */
void closer_close(int fd);
/* The same, a system call cheaper, for an fd known to be a socket. */
void closer_close_socket(int fd);
