"""Python web servers on loopback, and the manual's page about them."""

import re
import socket
import sys
from typing import Any

from rig import SOURCE, WithDaemon

PAGE = SOURCE / "docs/guides/python-frameworks.md"


def examples(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(), re.S)


def start_uvicorn(test: WithDaemon, application: str, *options: str) -> int:
    """Gives its port. That listens already, so a request waits for the server rather than failing."""
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        with (test.folder / "server.log").open("a") as log:
            test.start(sys.executable, "-Bm", "uvicorn", application, "--fd", str(listener.fileno()),
                       "--no-access-log", *options, pass_fds=[listener.fileno()], stdout=log, stderr=log)
        return int(listener.getsockname()[1])


def limit_headers(headers: Any) -> dict[str, str]:
    names = ("x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset", "ratelimit",
             "ratelimit-policy", "retry-after")
    return {name: headers[name] for name in names if name in headers}
