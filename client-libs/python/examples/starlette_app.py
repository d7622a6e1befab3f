"""Serves the files beneath $FILES, and prints how each download ended.

FILES=/srv/files uvicorn starlette_app:application
"""

import os

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

import offloadd
from offloadd.asgi import OffloadMiddleware


def finished(report: offloadd.Report) -> None:
    print(f"{report.target}: {report.outcome} after {report.bytes} bytes", flush=True)


app = Starlette(routes=[Mount("/files", StaticFiles(directory=os.environ["FILES"]))])
application = OffloadMiddleware(app, on_done=finished)
