#include "offloadd/cli/cli.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "offloadd/cli/command.h"

int cli_main(int argc, char **argv, cli_daemon_fn *daemon)
{
    static const struct option options[] = {{"config", 1, NULL, 'c'},
                                            {"socket", 1, NULL, 's'},
                                            {"set", 1, NULL, 'S'},
                                            {"takeover", 0, NULL, 'T'},
                                            {"version", 0, NULL, 'V'},
                                            {"help", 0, NULL, 'h'},
                                            {0}};
    struct invocation invocation = {0};
    struct config_sources *sources = &invocation.daemon.sources;
    static char *overrides[1024];
    bool check = false;

    sources->overrides = (const char *const *)overrides;
    for (int flag; (flag = getopt_long(argc, argv, "c:thV", options, NULL)) != -1;) {
        if (flag == 'c')
            sources->file = optarg;
        else if (flag == 't')
            check = true;
        else if (flag == 'T')
            invocation.daemon.takeover = true;
        else if (flag == 'V')
            return puts("offloadd " OFFLOADD_VERSION) < 0;
        else if (flag == 'h')
            return puts("usage: offloadd [check] [-c FILE] [--socket PATH] [--set KEY=VALUE]...") <
                   0;
        else if (flag == '?' || sources->override_count == ARRAY_LEN(overrides) ||
                 asprintf(&overrides[sources->override_count++], "%s%s",
                          flag == 's' ? "socket=" : "", optarg) < 0)
            return EXIT_USAGE;
    }
    if (optind < argc && strcmp(argv[optind], "check") != 0) {
        fprintf(stderr, "offloadd: unknown command\n");
        return EXIT_USAGE;
    }
    return check || optind < argc ? command_check(&invocation) : daemon(&invocation.daemon);
}
