"""Runs the benchmarks, and prints each ratio with its spread and its target."""

import argparse
import importlib
import pkgutil
import resource
import signal
import sys
import time
import traceback

from tests.bench import cases
from tests.bench.harness.bench import Bench
from tests.bench.harness.publish import publish
from tests.bench.harness.report import Report


def discover():
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    modules = {name: importlib.import_module(f"{cases.__name__}.{name}") for name in names}
    return dict(sorted(modules.items(), key=lambda item: item[1].ORDER))


def setting(text):
    key, found, value = text.partition("=")
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def parse_arguments(names):
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names)}")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=setting,
        metavar="KEY=VALUE",
        help="a setting for offloadd",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in names]:
        parser.error(f"no benchmark is named {unknown[0]!r}: choose from {', '.join(names)}")
    if arguments.publish and (arguments.quick or arguments.set):
        parser.error("published figures come from full runs on the defaults: drop --quick, --set")
    return arguments


def run_one(name, modules, arguments):
    module = modules[name]
    print(f"== {name}: {module.TITLE}\n", flush=True)
    report = Report(name, module.TITLE, module.__doc__)
    start = time.monotonic()
    with Bench(arguments.quick, dict(arguments.set)) as bench:
        module.run(bench, report)
    print(f"{report.text()}\n({time.monotonic() - start:.0f} s)\n", flush=True)
    if arguments.publish:
        publish(report, list(modules))


def main():
    modules = discover()
    arguments = parse_arguments(list(modules))
    # As an exception, so that the servers are stopped and the large files removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_fds = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_fds, most_fds))
    failed = []
    for name in arguments.names or modules:
        try:
            run_one(name, modules, arguments)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"could not be measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
