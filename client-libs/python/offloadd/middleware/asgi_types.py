"""Names from the ASGI specification, and our key in a scope."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

START = "http.response.start"
BODY = "http.response.body"
PATHSEND = "http.response.pathsend"

# Holds the request's list of sources, which a response names by index in SOURCE_FIELD.
SCOPE_KEY = "offloadd.sources"
SOURCE_FIELD = "x-offloadd-source"
