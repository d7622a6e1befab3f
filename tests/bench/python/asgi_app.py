"""A Starlette app with a download and an ordinary page, without the middleware and with it."""

import os

from starlette.applications import Starlette
from starlette.responses import FileResponse, PlainTextResponse
from starlette.routing import Route

from offloadd.asgi import OffloadMiddleware


async def page(request):
    return PlainTextResponse("hello")


async def file(request):
    return FileResponse(os.environ["FILE"])


def plain():
    return Starlette(routes=[Route("/page", page), Route("/file", file)])


def offloading():
    return OffloadMiddleware(plain(), timeout=10)
