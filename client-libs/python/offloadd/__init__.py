"""Hand a connection to offloadd, and let it write the response.

The middleware is in offloadd.wsgi and offloadd.asgi.
"""

from offloadd.archive import Archive, Member
from offloadd.client import AsyncClient, Client
from offloadd.errors import NotOffloaded, SourceError
from offloadd.files import DaemonPath
from offloadd.handoff import transfer_of
from offloadd.middleware.report import Report, annotate
from offloadd.pipe import Pipe
from offloadd.transfer import AsyncTransfer, Transfer
from offloadd.wire import Done, Policy

__all__ = [
    "Archive",
    "AsyncClient",
    "AsyncTransfer",
    "Client",
    "DaemonPath",
    "Done",
    "Member",
    "NotOffloaded",
    "Pipe",
    "Policy",
    "Report",
    "SourceError",
    "Transfer",
    "annotate",
    "transfer_of",
]
