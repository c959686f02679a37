"""A PostgreSQL of the test's own on loopback, and oncelog servers on it."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE, Case, Server, fresh_id, until

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: int(p.parent.name))
# PostgreSQL refuses to run as root.
OWNER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
PASSWORD = "s3cret-pw"


def run(program, *words, **options):
    done = subprocess.run(
        [PROGRAMS / program, *map(str, words)],
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        cwd="/",
        env={"PGPASSWORD": PASSWORD},
        check=False,
        **OWNER,
        **options,
    )
    if done.returncode != 0:
        raise AssertionError(f"{program} failed:\n{done.stderr}")
    return done.stdout


class Cluster(contextlib.ExitStack):
    """A new one, or a copy of `origin` that follows it as a standby or stands alone."""

    def __init__(self, origin=None, standby=False):
        super().__init__()
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="oncelog-pg-")))
        if OWNER:
            shutil.chown(self.home, "postgres")
        self.data = self.home / "data"
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.port = holder.getsockname()[1]
        self.process = None
        self.callback(self.kill)
        if origin:
            follow = ["-R"] if standby else []
            run("pg_basebackup", "-d", origin.admin(), "-D", self.data, "-Nc", "fast", *follow)
        else:
            (self.home / "password").write_text(PASSWORD)
            access = ("-U", "admin", "-A", "password", "--pwfile", self.home / "password")
            run("initdb", "-D", self.data, *access, "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        if not origin:
            self.sql(f"CREATE ROLE agents LOGIN CREATEDB PASSWORD '{PASSWORD}'")

    def admin(self, database="postgres"):
        return f"postgresql://admin@127.0.0.1:{self.port}/{database}"

    def url(self, database="", *others):
        """For a user with no special rights."""
        hosts = ",".join(f"127.0.0.1:{cluster.port}" for cluster in (self, *others))
        return f"postgresql://agents:{PASSWORD}@{hosts}/{database}"

    def sql(self, text, database="postgres"):
        return run("psql", "-XAtqc", text, self.admin(database)).strip()

    def new_database(self):
        name = "d" + fresh_id()
        self.sql(f"CREATE DATABASE {name} OWNER agents")
        return name

    def set(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        until(lambda: self.sql(f"SHOW {name}") == value, f"the new {name}")

    def start(self):
        place = ("-h", "127.0.0.1", "-p", str(self.port), "-k", "")
        # Recovery would else sync each of the cluster's files in turn.
        quick = ("--recovery_init_sync_method=syncfs", "--max_connections=200")
        with (self.home / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [PROGRAMS / "postgres", "-D", self.data, *place, *quick],
                stderr=log,
                cwd="/",
                **OWNER,
            )

        def ready():
            with contextlib.suppress(AssertionError):
                return self.sql("SELECT 1")

        until(ready, "PostgreSQL")

    def kill(self):
        """Every process ends at once, with no checkpoint."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE)
            self.process = None

    def promote(self):
        self.sql("SELECT pg_promote()")


class PostgresServer(Server):
    def __init__(self, directory, url, config="", port=0):
        super().__init__(directory, config, port=port)
        self.database_url = url

    def start(self, *flags):
        return super().start("--postgres", self.database_url, *flags)


class PostgresCase(Case):
    """The class shares a cluster, in which each test has a database."""

    @classmethod
    def setUpClass(cls):
        cls.cluster = cls.enterClassContext(Cluster())

    def setUp(self):
        self.database = self.cluster.new_database()
        self.url = self.cluster.url(self.database)

    def unstarted(self, url=None, config=""):
        server = PostgresServer(self.scratch(), url or self.url, config, self.reserve_port())
        self.addCleanup(lambda: self.assertNotIn(PASSWORD, server.log))
        self.addCleanup(server.stop)
        return server

    def servers(self, count, url=None, config=""):
        return [self.unstarted(url, config).start() for _ in range(count)]

    def sql(self, text):
        return self.cluster.sql(text, self.database)


def health(server):
    return server.request("GET", "/healthz").status


def becomes(status, *servers):
    until(lambda: all(health(server) == status for server in servers), f"status {status}")
