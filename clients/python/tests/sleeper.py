"""A worker that stops itself inside its tool, before or after the effect, until it is woken."""

import os
import signal
import sqlite3
import sys
from contextlib import closing

import oncelog


def make_tool(kind, address, repeat, pause=None):
    def connect():
        if kind == "sqlite":
            return closing(sqlite3.connect(address))
        import psycopg

        return closing(psycopg.connect(address))

    def find():
        with connect() as db:
            return oncelog.Guard(db).probe()

    @oncelog.tool(repeat=repeat, probe=find)
    def pay():
        if pause == "before":
            os.kill(os.getpid(), signal.SIGSTOP)
        with connect() as db:
            value = oncelog.Guard(db).once(
                lambda: db.execute("INSERT INTO effects VALUES ('pay')") and os.getpid()
            )
            db.commit()
        if pause == "after":
            os.kill(os.getpid(), signal.SIGSTOP)
        return value

    return pay


if __name__ == "__main__":
    tool = make_tool(*sys.argv[2:])
    with oncelog.Client().run(sys.argv[1], ttl_ms=2000) as run:
        run.call("pay", tool)
        run.call("next", tool)
