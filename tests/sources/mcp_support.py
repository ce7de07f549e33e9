import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

REAL = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
ODD = [sys.executable, "-S", str(Path(__file__).with_name("odd_mcp_server.py"))]
QUIET = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
TOKEN = "tok-s3cret-value"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


@contextmanager
def over_http(kind, port=0):
    """The URL of a real server. Its socket listens at once, so nobody has to wait for it."""
    with socket.create_server(("127.0.0.1", port)) as listening:
        url, descriptor = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", listening.fileno()
        command = [*REAL, kind, str(descriptor)]
        process = subprocess.Popen(command, pass_fds=[descriptor], env=os.environ | QUIET)
    try:
        yield url
    finally:
        process.kill()
        process.wait()


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
