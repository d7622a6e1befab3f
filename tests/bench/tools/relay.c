/* bench-relay: copies stdin, a pipe, to stdout, a connection, as one chunked HTTP response. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/tools/common.h"

#define SIZE_LINE 10 /* eight hex digits and CRLF */
#define CHUNK_MAX (256 * KIB)

int main(void)
{
    static const char head[] =
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n";
    static char chunk[SIZE_LINE + CHUNK_MAX + 2];
    char line[SIZE_LINE + 1];
    int size;

    must(fcntl(STDIN_FILENO, F_SETPIPE_SZ, (int)MIB), "F_SETPIPE_SZ");
    write_all(STDOUT_FILENO, head, sizeof head - 1);
    do {
        size = must((int)read(STDIN_FILENO, chunk + SIZE_LINE, CHUNK_MAX), "read");
        snprintf(line, sizeof line, "%08x\r\n", (unsigned)size);
        memcpy(chunk, line, SIZE_LINE);
        chunk[SIZE_LINE + size] = '\r';
        chunk[SIZE_LINE + size + 1] = '\n';
        write_all(STDOUT_FILENO, chunk, SIZE_LINE + (size_t)size + 2);
    } while (size > 0);
    return 0;
}
