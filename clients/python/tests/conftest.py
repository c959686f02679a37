import contextlib
import os
import pathlib
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import uuid

import httpx
import pytest
from crashing import Example
from harness import PATIENCE, ROOT, Loop, Plain, Proxy, Server, environment, serving

import oncelog


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def http():
    # With httpx 0.23, each POST on a kept connection waits 40 ms for an acknowledgement.
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(trust_env=False, timeout=PATIENCE, limits=limits) as http:
        yield http


@pytest.fixture(scope="session")
def loop():
    with contextlib.closing(Loop()) as loop:
        yield loop


@pytest.fixture(params=["plain", "async"])
def connect(request, loop):
    with contextlib.ExitStack() as stack:

        def connect(url, **options):
            if request.param == "plain":
                return stack.enter_context(oncelog.Client(url, **options))
            return stack.enter_context(Plain(oncelog.AsyncClient(url, **options), loop))

        yield connect


@pytest.fixture
def log(connect, server):
    return connect(server.url)


@pytest.fixture(scope="session")
def reader(server):
    with oncelog.Client(server.url) as client:
        yield client


@pytest.fixture
def proxy(server, http):
    proxy = Proxy(server.url, http)
    with serving(proxy) as proxy.url:
        yield proxy


@pytest.fixture
def short_claims(monkeypatch):
    """So that a pool stops soon."""
    monkeypatch.setattr(oncelog._pool, "_WAIT_MS", 50)


@pytest.fixture
def example(proxy, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(name, *arguments, **variables):
            forker = pathlib.Path(__file__).with_name("forker.py")
            script = ROOT / "examples/python" / name
            process = subprocess.Popen(
                [sys.executable, forker, script, f"run-{uuid.uuid4()}", *arguments],
                cwd=tmp_path,
                env=environment(ONCELOG_URL=proxy.url, **variables),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            return Example(stack.enter_context(process), proxy, tmp_path)

        yield start


@pytest.fixture
def run_id():
    return f"run-{uuid.uuid4()}"


@pytest.fixture(scope="session")
def postgres():
    """A server of our own, from Debian's package. Gives its connection string."""
    programs = max(pathlib.Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory, socket.socket() as free:
        if user:
            shutil.chown(directory, user)
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, timeout=PATIENCE)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--locale=C", "-EUTF8")
        options = f"-h 127.0.0.1 -p {port} -k ''"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")
        yield f"host=127.0.0.1 port={port} user=test dbname=postgres"
        run("pg_ctl", "stop", "--mode=immediate")


class Database:
    """A fresh one, with the guard's table and a table `effects`."""

    def __init__(self, kind, address, stack):
        self.kind, self.address, self.stack = kind, address, stack
        self.watcher = self.connect(autocommit=True)
        self.watcher.execute("CREATE TABLE effects (what TEXT)")
        oncelog.Guard(self.watcher).create_table()

    def connect(self, autocommit=False):
        if self.kind == "sqlite":
            level = None if autocommit else "DEFERRED"
            connection = sqlite3.connect(
                self.address, PATIENCE, isolation_level=level, check_same_thread=False
            )
        else:
            import psycopg

            connection = psycopg.connect(self.address, autocommit=autocommit)
        return self.stack.enter_context(contextlib.closing(connection))

    def effects(self):
        return sorted(row[0] for row in self.watcher.execute("SELECT what FROM effects"))


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.extra)])
def database(request, tmp_path):
    address = str(tmp_path / "guard.db")
    if request.param == "postgres":
        import psycopg

        schema = f"s{uuid.uuid4().hex}"
        address = request.getfixturevalue("postgres")
        with psycopg.connect(address) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        address += f" options=-csearch_path={schema}"
    with contextlib.ExitStack() as stack:
        yield Database(request.param, address, stack)
