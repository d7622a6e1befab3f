"""The benchmarks: `./run bench [NAME…]`.

Each module of cases/ is one benchmark, named as its file. Its docstring is published as its
method. It defines TITLE, ORDER (its place in docs/performance.md) and run(bench, report), where
`bench` is a harness.bench.Bench and `report` a harness.report.Report. cases/cached.py is a short
example. tools/ holds the C programs that they run.
"""
