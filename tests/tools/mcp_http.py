"""A server of Streamable HTTP that says only what its test tells it to."""

import json
import queue
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import PATIENCE
from mcp_sides import SENT, TOOLS


class Exchange(BaseHTTPRequestHandler):
    """One request. It stays open until the test has ended it."""

    protocol_version = "HTTP/1.1"

    def take(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.message = json.loads(body or "{}")
        self.over = threading.Event()
        self.close_connection = True
        if self.message.get("method") == "tools/list":
            return self.answer({"tools": self.server.tools})
        self.server.exchanges.put(self)
        return self.over.wait(PATIENCE)

    do_GET = do_POST = do_DELETE = take

    def log_message(self, *_):
        pass

    def head(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, status, body=b"", **headers):
        self.head(status, Content_Length=len(body), Content_Type="application/json", **headers)
        self.wfile.write(body)
        self.over.set()

    def result(self, result=SENT):
        return json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": result}).encode()

    def answer(self, result=SENT, **headers):
        self.reply(200, self.result(result), **headers)

    def stream(self, *pieces):
        self.head(200, Content_Type="text/event-stream; charset=utf-8", Transfer_Encoding="chunked")
        self.more(*pieces)

    def more(self, *pieces):
        with suppress(ConnectionError):
            for piece in pieces:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def drop(self):
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        self.over.set()

    def is_hung_up(self):
        self.connection.settimeout(PATIENCE)
        return self.connection.recv(1) == b""


class Remote(ThreadingHTTPServer):
    def __init__(self, case):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.exchanges = queue.SimpleQueue()
        self.tools = TOOLS
        self.url = f"http://127.0.0.1:{self.server_port}/mcp?tenant=7"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        case.addCleanup(self.stop)

    def stop(self):
        self.shutdown()
        self.server_close()

    def next(self):
        return self.exchanges.get(timeout=PATIENCE)
