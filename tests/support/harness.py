"""A real server in a scratch directory, and what tests need to talk to it.

The binary is $ONCELOG, or build/oncelog. A test fails if a process that it started prints a
sanitizer report, or if a server ends without being told to.
"""

import http.client
import json
import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ONCELOG") or ROOT / "build" / "oncelog").absolute()
# Only a failing test waits this long.
PATIENCE = 60
REPORT = re.compile(r"\w+Sanitizer|runtime error:|broken invariant")


def environment(**extra):
    """Ours, less whatever could send a child to a server that the test did not start."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in ("ONCELOG_URL", "ONCELOG_TOKEN", "ONCELOG_POSTGRES")
        and not name.startswith("PG")
        and not name.lower().endswith("_proxy")
    }
    return {**kept, **extra}


def until(condition, what):
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return value


def read_line(pipe):
    """One line from an unbuffered pipe, or "" at its end."""
    if not select.select([pipe], [], [], PATIENCE)[0]:
        raise AssertionError("gave up waiting for a line of output")
    return pipe.readline().decode()


def check_clean(stderr):
    if REPORT.search(stderr):
        raise AssertionError(f"the binary reported a fault:\n{stderr}")


def oncelog(*words, stdin="", env=None, cwd=None):
    """Runs the binary to its end."""
    done = subprocess.run(
        [BINARY, *map(str, words)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        env=environment(**(env or {})),
        cwd=cwd,
        check=False,
    )
    check_clean(done.stderr)
    if done.returncode < 0:
        raise AssertionError(f"{words} died of signal {-done.returncode}:\n{done.stderr}")
    return done


def output(done, status=0):
    """What a command printed, which must have ended with `status`."""
    if done.returncode != status:
        raise AssertionError(
            f"{done.args} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


def printed(done, status=0):
    """The same, as JSON."""
    return json.loads(output(done, status))


def make_token(name, scopes, runs=None):
    """The secret, and the configuration that admits it."""
    prefix = () if runs is None else ("--runs", runs)
    made = printed(oncelog("token", name, "--scopes", scopes, *prefix, "--json"))
    return made["token"], made["config"] + "\n"


def path_of(run, *rest):
    return "/v1/runs/" + "/".join(quote(part, safe="") for part in (run, *rest))


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read())

    @property
    def json(self):
        return json.loads(self.body)

    def ok(self):
        if self.status != 200:
            raise AssertionError(f"status {self.status}: {self.body[:1000]!r}")
        return self.json


class Client:
    """Each request takes a new connection, so threads may share a client."""

    def __init__(self, port, token=None, tls=None):
        self.port = port
        self.token = token
        # An `ssl.SSLContext`, if the server speaks TLS.
        self.tls = tls

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def authorization(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def using(self, token):
        return Client(self.port, token, self.tls)

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=PATIENCE, context=self.tls
            )
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def request(self, method, target, body=None, headers=None):
        """A dict or a list goes as JSON, and bytes as they are."""
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        if headers is None:
            headers = {} if body is None else {"Content-Type": "application/json"}
        connection = self.connect()
        try:
            connection.request(method, target, body, self.authorization | headers)
            return Reply.of(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, **query):
        return self.request("GET", f"{path}?{urlencode(query, doseq=True)}" if query else path).ok()

    def post(self, path, **body):
        return self.request("POST", path, body)

    def try_append(self, run, *events, **options):
        return self.post(path_of(run, "events"), events=events, **options)

    def append(self, run, *events, **options):
        return self.try_append(run, *events, **options).ok()

    def resume(self, run, worker="w", ttl_ms=600_000, **options):
        return self.post(path_of(run, "resume"), worker=worker, ttl_ms=ttl_ms, **options).ok()

    def release(self, run, epoch):
        return self.post(path_of(run, "lease"), epoch=epoch, release=True).ok()

    def recover(self, run, **body):
        return self.post(path_of(run, "recover"), **body).ok()

    def ask(self, run, epoch, call, tool="send", given=None, **options):
        body = {"epoch": epoch, "id": call, "attempt_id": fresh_id(), "tool": tool, "input": given}
        return self.post(path_of(run, "calls"), **{**body, **options}).ok()

    def leave_in_doubt(self, run, call="a", tool="send", given=None):
        """Starts a call and ends its lease. Returns the view that gave the permission."""
        epoch = self.resume(run)["epoch"]
        view = self.ask(run, epoch, call, tool, given)
        self.release(run, epoch)
        return view

    def view(self, run, **query):
        return self.get(path_of(run), **query)

    def call(self, run, call):
        return self.get(path_of(run, "calls", call))

    def events(self, run, **query):
        return self.get(path_of(run, "events"), **{"limit": 1000, **query})["events"]

    def messages(self, run, **query):
        return self.get(path_of(run, "transcript"), **query)["messages"]

    def feed(self, **query):
        """The feed from `cursor`, or from its start, to its end."""
        events = []
        while (page := self.get("/v1/events", limit=1000, **query))["events"]:
            events += page["events"]
            query["cursor"] = page["cursor"]
        return events

    def run_ids(self, **query):
        return [run["run"] for run in self.get("/v1/runs", **{"limit": 1000, **query})["runs"]]

    def try_erase(self, run, reason="asked for"):
        return self.post(path_of(run, "erase"), reason=reason)

    def erase(self, run, reason="asked for"):
        return self.try_erase(run, reason).ok()

    def cli(self, *words, stdin="", env=None):
        own = {"ONCELOG_URL": self.url} | ({"ONCELOG_TOKEN": self.token} if self.token else {})
        return oncelog(*words, stdin=stdin, env=own | (env or {}))

    def metrics(self):
        lines = self.request("GET", "/metrics").body.decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, value in pairs}


class Server(Client):
    """`oncelog serve` on a free port. The store and the configuration lie in `directory`."""

    def __init__(self, directory, config="", data=None, port=0):
        super().__init__(port)
        self.listen = f"127.0.0.1:{port}"
        self.directory = Path(directory)
        self.data = data or self.directory / "data"
        self.config = self.directory / "oncelog.toml"
        # Several threads, however few cores there are. A byte-order mark stays first.
        start = int(config.startswith("\ufeff"))
        config = config[:start] + "network_threads = 3\n" + config[start:]
        self.config.write_text(config, encoding="utf-8")
        self.log_file = self.directory / "server.log"
        # A command that the server is started through, such as `env`.
        self.wrapper = ()
        self.process = None

    @property
    def log(self):
        """Standard error, over all starts."""
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def start(self, *flags):
        """Each start takes a new port, unless the test gave one from `Case.reserve_port`."""
        places = ("--data", self.data, "--listen", self.listen, "--config", self.config)
        return self.launch(*places, *flags)

    def launch(self, *flags):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, BINARY, "serve", *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env=environment(),
            )
        line = read_line(self.process.stdout)
        scheme = "https" if self.tls else "http"
        ready = re.fullmatch(rf"listening on {scheme}://127\.0\.0\.1:(\d+)\n", line)
        if not ready:
            raise AssertionError(f"the server did not start: {line!r}\n{self.log}")
        self.port = int(ready[1])
        return self

    def signal(self, number):
        if self.process.poll() is not None:
            self.expect_exit(None)
        self.process.send_signal(number)

    def expect_exit(self, status):
        process, self.process = self.process, None
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
            process.stdout.close()
        check_clean(self.log)
        if process.returncode != status:
            raise AssertionError(f"the server ended with {process.returncode}:\n{self.log}")

    def kill(self):
        self.signal(signal.SIGKILL)
        self.expect_exit(-signal.SIGKILL)

    def stop(self):
        """An orderly stop, which is also when LeakSanitizer looks."""
        if self.process:
            self.signal(signal.SIGCONT)
            self.signal(signal.SIGTERM)
            self.expect_exit(0)

    def restart(self, *flags):
        """SIGKILL, and a new start on the same store."""
        self.kill()
        return self.start(*flags)

    def reload(self, config):
        """Rewrites the configuration, sends SIGHUP, and returns the log line that answers it."""
        known = len(self.log)
        self.config.write_text(config, encoding="utf-8")
        self.signal(signal.SIGHUP)
        answer = re.compile(r".*(reloaded the configuration|was not reloaded).*\n")
        return until(lambda: answer.search(self.log, known), "the reload")[0]

    def shell_environment(self):
        """For a shell in which `oncelog` is the binary, and talks to this server."""
        programs = self.directory / "bin"
        if not programs.exists():
            programs.mkdir()
            (programs / "oncelog").symlink_to(BINARY)
        return environment(ONCELOG_URL=self.url, PATH=f"{programs}:{os.environ['PATH']}")


class Case(unittest.TestCase):
    maxDiff = None

    def scratch(self):
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="oncelog-")))

    def reserve_port(self):
        """A port that stays the test's own. It refuses connections while no server listens."""
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def serve(self, config="", data=None, directory=None, port=0):
        """A started server, stopped and checked when the test ends."""
        server = Server(directory or self.scratch(), config, data, port)
        self.addCleanup(server.stop)
        return server.start()

    def begin_get(self, client, target, headers=None):
        """A connection on which a GET has been sent, closed when the test ends."""
        connection = self.enterContext(closing(client.connect()))
        connection.request("GET", target, headers=client.authorization | (headers or {}))
        return connection

    def follow(self, client, target):
        """The ids of a stream's events, as they come, until it ends."""
        connection = self.begin_get(client, target, {"Accept": "text/event-stream"})
        response = self.enterContext(connection.getresponse())
        self.assertEqual(response.status, 200)
        return (json.loads(line[5:]).get("id") for line in response if line.startswith(b"data:"))

    def spawn(self, *command, **options):
        """A child with unbuffered pipes, killed when the test ends."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        child = self.enterContext(subprocess.Popen(command, env=environment(), **pipes, **options))
        self.addCleanup(child.kill)
        return child

    def refused(self, reply, status, code, mentions=""):
        """Checks the whole shape of an error, and returns its body."""
        self.assertEqual(reply.status, status, reply.body[:1000])
        self.assertEqual(reply.headers["Content-Type"], "application/problem+json")
        problem = reply.json
        self.assertEqual((problem["status"], problem["code"]), (status, code), problem)
        self.assertTrue(problem["type"] and problem["title"] and problem["detail"], problem)
        self.assertIn(mentions, problem["detail"])
        return problem


def fresh_id():
    return uuid.uuid4().hex


def event(kind, name=None, /, **data):
    """An event of type `kind`, with the id `name` or a fresh one."""
    return {"id": name or fresh_id(), "type": kind, "data": data}


def user(content, name=None):
    return event("user.message", name, content=content)


def intent(call, tool="send", given=None, **more):
    return event("tool.intent", call, tool=tool, input=given, **more)


def attempt(call):
    return event("tool.call", call=call)


def result(call, outcome="done", number=1, **more):
    return event("tool.result", call=call, attempt=number, outcome=outcome, **more)


def turn(*parts):
    """A whole turn. A part is an intent, or text that the model says."""
    events = [event("model.output", content=p) if isinstance(p, str) else p for p in parts]
    stop = "tools" if any(e["type"] == "tool.intent" for e in events) else "end"
    return [event("model.request"), *events, event("model.done", stop=stop)]


def ended(outcome="completed"):
    return event("run.ended", outcome=outcome)


def settled(call, outcome="done", number=1):
    return event("tool.settled", call=call, attempt=number, outcome=outcome)


def text_of(message):
    return "".join(block.get("text", "") for block in message["content"])
