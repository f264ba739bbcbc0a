"""Start a Gemsbok server from Python, or connect to one that runs.

For example:

    import gemsbok

    with gemsbok.start("recommend", events) as server:
        server.recommend("17")
"""

from ._client import Client, connect
from ._errors import Error, NotFound, Refused, ServerWarning, StartError, Unreachable
from ._ranking import Ranking
from ._rules import Rules
from ._server import Server, start

__all__ = [
    "Client",
    "Error",
    "NotFound",
    "Ranking",
    "Refused",
    "Rules",
    "Server",
    "ServerWarning",
    "StartError",
    "Unreachable",
    "connect",
    "start",
]
