"""A real server, a proxy that loses replies, and one face for the plain and the async client."""

import asyncio
import contextlib
import http.server
import inspect
import json
import os
import pathlib
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

import oncelog

ROOT = pathlib.Path(__file__).resolve().parents[3]
BINARY = str(pathlib.Path(os.environ.get("ONCELOG") or ROOT / "build/oncelog").resolve())
PATIENCE = 120
# It would win over a server's --data.
os.environ.pop("ONCELOG_POSTGRES", None)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def environment(**more):
    """For a child process that uses this checkout's client, and no proxy or real service."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}
    return kept | {"PYTHONPATH": str(ROOT / "clients/python"), "ONCELOG": BINARY} | more


def python(*arguments, cwd, **variables):
    command = [sys.executable, *map(str, arguments)]
    env = environment(**variables)
    return subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE
    )


class Server:
    def __init__(self, directory, *options):
        self.directory, self.options = directory, options
        self.url = "http://127.0.0.1:0"
        self.start()

    def start(self):
        listen = self.url.partition("://")[2]
        command = [BINARY, "serve", "--data", self.directory, "--listen", listen, *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        line = self.process.stdout.readline()
        assert line.startswith("listening on ")
        self.url = line.split()[-1]

    def kill(self):
        self.process.kill()
        self.process.communicate()


class Guarded(Server):
    """With TLS from a private authority, whose file is `ca`, and a token for each named grant."""

    def __init__(self, directory, **grants):
        def openssl(name, *words):
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
            files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
            command = ["openssl", "req", "-x509", *key, *files, *words]
            subprocess.run(command, cwd=directory, check=True, capture_output=True)

        openssl("ca", "-addext", "keyUsage=keyCertSign")
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        openssl("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        self.ca, self.config = directory / "ca.pem", directory / "oncelog.toml"
        self.tls = f'[tls]\ncertificate = "{directory}/server.pem"\nkey = "{directory}/server.key"'
        self.tokens = {}
        for name, grant in grants.items():
            command = [BINARY, "token", name, "--json", "--scopes", *grant.split()]
            self.tokens[name] = json.loads(subprocess.check_output(command))
        self.write_config()
        super().__init__(directory / "data", "--config", self.config)

    def write_config(self):
        tables = [self.tls, *(made["config"] for made in self.tokens.values())]
        self.config.write_text("\n".join(tables))

    def access(self, name):
        """A client's options."""
        return {"token": self.tokens[name]["token"], "ca_file": self.ca}

    def revoke(self, name):
        with oncelog.Client(self.url, **self.access(name)) as witness:

            def refused():
                try:
                    witness.openapi()
                except oncelog.Unauthorized:
                    return True

            del self.tokens[name]
            self.write_config()
            self.process.send_signal(signal.SIGHUP)
            wait_for(refused)


@contextlib.contextmanager
def serving(answer, port=0):
    """Serves `answer(method, path, headers, body)`: (status, type, body), or None to hang up.

    A fourth item of the reply has more headers.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if reply := answer(self.command, self.path, self.headers, body):
                with contextlib.suppress(ConnectionError):
                    self.send_response(reply[0])
                    self.send_header("Content-Type", reply[1])
                    self.send_header("Content-Length", str(len(reply[2])))
                    for name, value in (reply[3] if len(reply) > 3 else {}).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply[2])

        do_POST = do_PUT = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Proxy:
    """`before` and `after` see each request; a true result drops it, or its reply."""

    def __init__(self, target, http):
        self.target, self.http = target, http
        self.before = self.after = lambda method, path, body: False

    def __call__(self, method, path, headers, body):
        if self.before(method, path, body):
            return None
        kind = {"Content-Type": headers.get("Content-Type", "application/json")}
        try:
            reply = self.http.request(method, self.target + path, content=body, headers=kind)
        except httpx.TransportError:
            return None
        if self.after(method, path, body):
            return None
        return reply.status_code, reply.headers.get("Content-Type", ""), reply.content


class Loop:
    """An event loop in a thread of its own."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()

    def wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(PATIENCE)

    def close(self):
        self.wait(self.loop.shutdown_asyncgens())
        self.wait(self.loop.shutdown_default_executor())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()


class Plain:
    """An async client or run with the plain one's face, so that each test covers both."""

    def __init__(self, inner, loop):
        self.inner, self.loop = inner, loop

    def __getattr__(self, name):
        member = getattr(self.inner, name)
        if not inspect.ismethod(member):
            return member
        return lambda *args, **kwargs: self.plain(member(*args, **kwargs))

    def work(self, handler, **options):
        return self.plain(self.inner.work(lambda run: handler(self.plain(run)), **options))

    def plain(self, result):
        if inspect.iscoroutine(result):
            return self.loop.wait(result)
        if inspect.isasyncgen(result):
            return self.items(result)
        return Plain(result, self.loop) if isinstance(result, oncelog.AsyncRun) else result

    def items(self, generator):
        async def step():
            return await anext(generator, None)

        while (item := self.loop.wait(step())) is not None:
            yield item

    def __enter__(self):
        self.loop.wait(self.inner.__aenter__())
        return self

    def __exit__(self, *raised):
        self.loop.wait(self.inner.__aexit__(*raised))


@contextlib.contextmanager
def working(log, run_id, handler, **options):
    """A pool for the runs that have `label(run_id)`."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as threads:
        pool = threads.submit(log.work, handler, labels={"test": run_id}, stop=stop, **options)
        try:
            yield stop
        finally:
            stop.set()
        pool.result()


def label(run_id):
    return {"id": "labels", "type": "run.configured", "data": {"labels": {"test": run_id}}}


def offer(log, run_id, suffix=""):
    message = {"id": "go", "type": "user.message", "data": {"content": "Go"}}
    log.append(run_id + suffix, [label(run_id), message])


def ended(log, run_id):
    return wait_for(lambda: log.get_run(run_id)["status"] == "ended")


# The start of a script whose tool `make` kills it after each effect.
KILLING_TOOL = """
import os, signal
import oncelog

def find(what):
    made = oncelog.current().key in open("effects").read()
    return oncelog.Done(what) if made else oncelog.Unknown()

@oncelog.tool(probe=find)
def make(what):
    with open("effects", "a") as file:
        print(what, oncelog.current().key, file=file)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def start(log, run_id, input=None):
    log.start(run_id, input=input, labels={"test": run_id})


def resting(log, run_id, next):
    """Waits until the run has no worker, and an open call with that `next`. Gives the call."""

    def found():
        view = log.get_run(run_id)
        calls = [call for call in view["calls"] if call["next"] == next]
        return view["lease"] is None and calls and calls[0]

    return wait_for(found)


def end_hard(log, run_id):
    log.append(run_id, [{"id": "hard", "type": "run.ended", "data": {"outcome": "cancelled"}}])


class Mail:
    """A tool that notes the text of each of its effects."""

    def __init__(self, **options):
        self.sent = []
        self.tool = oncelog.tool(lambda text: self.sent.append(text), name="mail", **options)


def shown(log, run_id):
    """The text that the run has streamed so far, by part, with how each part ended."""
    parts = {}
    for item in httpx.get(f"{log.url}/v1/runs/{run_id}/watch", trust_env=False).json()["events"]:
        parts[item["part"]] = parts.get(item["part"], "") + item.get("text", f"<{item['type']}>")
    return [*parts.values()]
