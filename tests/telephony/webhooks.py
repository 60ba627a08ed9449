"""A loopback HTTP server that records the service's webhooks."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.servers import wait_until

SECRETS = ["whsec_" + base64.b64encode(24 * byte).decode() for byte in (b"a", b"b")]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, dict(self.headers), body))
        self.send_response(self.server.get_response_status(body))
        self.end_headers()

    def log_message(self, *_):
        pass


class WebhookReceiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        url = f"http://127.0.0.1:{self.server_port}/{{router}}?token=in-the-address"
        self.options = ["--webhook-url", url, "--webhook-secret", ",".join(SECRETS)]

    def get_response_status(self, body):
        return 204

    def find_requests(self, reference):
        return [request for request in self.requests if reference.encode() in request[2]]

    def wait_for_request(self, reference):
        return wait_until(lambda: self.find_requests(reference))[0]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
