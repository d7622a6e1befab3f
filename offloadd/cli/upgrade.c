/* upgrade.c: `offloadd upgrade`, a takeover that a script or a service manager can wait for. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "offloadd/cli/client.h"
#include "offloadd/cli/daemon_process.h"
#include "offloadd/cli/output.h"
#include "offloadd/os/clock.h"
#include "offloadd/os/read_file.h"

#define ASK_TIMEOUT_MS 1000
#define ASK_INTERVAL (20 * MILLISECOND)

/* 0 when no daemon answers. */
static pid_t serving_pid(struct client *client)
{
    if (!client_connect(client))
        return 0;
    return (pid_t)wire_get_uint(client_call(client, WIRE_OP_STATUS, NULL, 0), "pid", 0);
}

/* Else one run under sudo would leave the daemon serving as root. */
static bool keeps_user(struct client *client)
{
    uint64_t uid = daemon_process_number((uint64_t)serving_pid(client), "status", "\nUid:");

    if (uid == UNKNOWN || uid == getuid())
        return true;
    buffer_free(&client->error);
    buffer_printf(&client->error,
                  "the daemon runs as uid %u, so upgrade it as that user or through its service "
                  "manager; to change its user, run offloadd --takeover",
                  (unsigned)uid);
    return false;
}

/* systemd names its watchdog's period only to the first process, yet expects it of the next. */
static void inherit_watchdog(void)
{
    static const char name[] = "WATCHDOG_USEC=";
    const char *main_pid = getenv("MAINPID");
    struct buffer variables = {0};
    char path[64];

    unsetenv("WATCHDOG_PID");
    if (!main_pid)
        return;
    snprintf(path, sizeof path, "/proc/%.20s/environ", main_pid);
    if (read_file(&variables, path, MIB) == 0) {
        const char *all = buffer_string(&variables);
        for (size_t at = 0; !variables.failed && at < variables.len; at += strlen(all + at) + 1)
            if (strncmp(all + at, name, strlen(name)) == 0)
                setenv("WATCHDOG_USEC", all + at + strlen(name), 0);
    }
    buffer_free(&variables);
}

/* It keeps our stdout and stderr, for its log and its messages. Returns 0 or an errno. */
static int spawn_detached(pid_t *child, const char **argv)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (error == 0)
        error = posix_spawn(child, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Returns 0 or an errno. */
static int start_successor(pid_t *child, const struct config_sources *sources)
{
    char binary[PATH_MAX];
    size_t count = 0;

    if (!realpath("/proc/self/exe", binary))
        return errno;
    const char **argv = calloc(2 * sources->override_count + 5, sizeof *argv);
    if (!argv)
        return ENOMEM;
    argv[count++] = binary;
    argv[count++] = "--takeover";
    if (sources->file) {
        argv[count++] = "-c";
        argv[count++] = sources->file;
    }
    for (size_t i = 0; i < sources->override_count; i++) {
        argv[count++] = "--set";
        argv[count++] = sources->overrides[i];
    }
    inherit_watchdog();

    int error = spawn_detached(child, argv);
    free(argv);
    return error;
}

static int await_successor(struct client *client, pid_t child, uint64_t timeout_ms)
{
    uint64_t deadline = clock_now() + timeout_ms * MILLISECOND;
    int ending = 0;

    while (serving_pid(client) != child) {
        if (waitpid(child, &ending, WNOHANG) == child)
            return complain("the upgrade failed: the new process ended with %s %d",
                            WIFEXITED(ending) ? "status" : "signal",
                            WIFEXITED(ending) ? WEXITSTATUS(ending) : WTERMSIG(ending));
        /* It may be about to commit, and ending it then would cut every transfer. */
        if (clock_now() > deadline)
            return complain("the new process, %d, is not serving yet and was left running; "
                            "offloadd status shows which one serves",
                            (int)child);
        usleep(ASK_INTERVAL);
    }
    return EXIT_SUCCESS;
}

int command_upgrade(const struct invocation *invocation)
{
    struct client client;
    pid_t child = 0;

    if (!client_locate(&client, invocation))
        return client_finish(&client, false);
    client.timeout_ms = ASK_TIMEOUT_MS;
    if (!keeps_user(&client))
        return client_finish(&client, false);
    signal(SIGCHLD, SIG_DFL); /* If our parent ignored it, we could not wait for the child. */

    int error = start_successor(&child, &invocation->daemon.sources);
    int status = error ? complain("cannot start the new process: %s", strerror(error))
                       : await_successor(&client, child, invocation->timeout_ms);
    client_close(&client);
    return status;
}
