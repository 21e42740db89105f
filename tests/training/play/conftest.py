import contextlib
import threading

import pytest


@pytest.fixture
def serve():
    """serve(lobby) starts a table on a free loopback port, and returns its address."""
    pytest.importorskip("fastapi", reason="the table needs the play extra")
    from training.play.server import Server

    with contextlib.ExitStack() as stack:

        def start(lobby):
            server = Server(lobby, port=0)
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            return server.address

        yield start
