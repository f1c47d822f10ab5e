import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message

from fairops.demo.airflow.home import find_free_port


@pytest.fixture
def watched(site, copy_live_project):
    """A project whose reference is large enough to show small changes."""
    return copy_live_project(site, 60_000)


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received += [body | {"path": self.path}] if server.up else []
            server.on_request()
            self.send_response(200 if server.up else 503)
            self.end_headers()
            self.wfile.write(b'{"requestId": "1"}')

        def log_message(self, *arguments):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.received, server.up, server.url = [], True, f"json://127.0.0.1:{server.server_port}/hunter2"
    server.on_request = lambda: None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def mailbox():
    class Handler(Message):
        def handle_message(self, message):
            server.received.append(message)

    port = find_free_port()
    server = Controller(Handler(), hostname="127.0.0.1", port=port, ready_timeout=30)
    server.received, server.url = [], f"mailto://127.0.0.1:{port}?from=fairops@example.com&to=oncall@example.com"
    server.start()
    yield server
    server.stop()
