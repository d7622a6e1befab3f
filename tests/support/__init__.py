"""The harness that the integration tests share. tests/conftest.py holds its fixtures.

build      where the built programs are      wait       wait_until
process    a server that runs for one test   daemon     offloadd as such a server
wire       a raw client of the protocol      download   one hand-off, seen from the browser
net        connection pairs and free ports   http       HTTP and FastCGI response readers
files      seeded files and the page cache   crowd      many slow downloads at once
nginx      nginx as a front server
"""
