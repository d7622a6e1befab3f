#include "offloadd/os/path.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

bool path_is_beneath(struct text path, const char *prefix)
{
    size_t len = strlen(prefix);

    return path.ptr && path.len >= len && memcmp(path.ptr, prefix, len) == 0 &&
           (path.len == len || path.ptr[len] == '/');
}

void path_parent(char parent[PATH_MAX], const char *path)
{
    const char *slash = strrchr(path, '/');

    if (slash)
        snprintf(parent, PATH_MAX, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    else
        snprintf(parent, PATH_MAX, ".");
}

void path_tidy(char *path)
{
    char *end = path;

    for (const char *next = path; *next;) {
        next += strspn(next, "/");
        size_t len = strcspn(next, "/");
        if (len > 1 || (len == 1 && *next != '.')) {
            *end++ = '/';
            memmove(end, next, len);
            end += len;
        }
        next += len;
    }
    *end = '\0';
}

bool path_to_address(struct sockaddr_un *address, const char *path)
{
    size_t len = strnlen(path, sizeof address->sun_path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, len);
    return len < sizeof address->sun_path;
}
