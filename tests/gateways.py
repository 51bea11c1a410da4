"""Real gateways: execnet's socket servers on loopback, each in a folder and an environment of its own."""

import contextlib
import os
import subprocess
import sys

ONE_CELL = (
    "--devcompat-op=softmax",
    "--devcompat-dtype=float32",
    "--devcompat-mode=eager",
    "-k",
    "last_axis and forward",
)
SERVER = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen(("127.0.0.1", 0), socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=True)
"""


@contextlib.contextmanager
def hosts(tmp_path):
    """Gives a function that starts one, and returns its `--tx` option."""
    with contextlib.ExitStack() as servers:

        def start(name, environment=os.environ):
            (tmp_path / name).mkdir()
            variables = {key: value for key, value in environment.items() if not key.startswith("PYTEST_")}
            command = [sys.executable, "-c", SERVER]
            server = subprocess.Popen(command, cwd=tmp_path / name, env=variables, stdout=subprocess.PIPE, text=True)
            servers.enter_context(server)
            servers.callback(server.kill)
            port = next(line for line in server.stdout if line.strip().isdigit())
            return f"--tx=socket=127.0.0.1:{int(port)}//id={name}"

        yield start
