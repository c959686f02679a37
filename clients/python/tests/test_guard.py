import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sleeper
from harness import PATIENCE, ROOT, environment, wait_for

import oncelog
from oncelog import guard


def insert(connection):
    return lambda: connection.execute("INSERT INTO effects VALUES ('pay')") and "paid"


@pytest.mark.parametrize(
    ("repeat", "pause", "wakes", "its_result"),
    [
        ("unsafe", "before", "last", "unknown"),
        ("unsafe", "before", "after the seal", "unknown"),
        ("unsafe", "after", "last", "done"),
        ("keyed", "before", "last", "done"),
    ],
)
def test_a_worker_paused_past_its_lease_repeats_nothing(
    database, server, reader, run_id, repeat, pause, wakes, its_result
):
    where = [database.kind, database.address, repeat]
    command = [sys.executable, sleeper.__file__, run_id, *where, pause]
    env = environment(ONCELOG_URL=server.url)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as worker:
        said = []

        def wake():
            worker.send_signal(signal.SIGCONT)
            said.append(worker.communicate(timeout=PATIENCE)[1])

        inner = sleeper.make_tool(*where)

        @oncelog.tool(repeat=repeat, probe=inner.probe)
        def pay():
            if wakes == "after the seal":
                wake()
            return inner()

        try:
            stop = os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            assert stop.si_code == os.CLD_STOPPED
            # One case waits for the lease to expire. To the paused worker a take-over is the same.
            expires = pause == "after"
            if expires:
                wait_for(lambda: reader.get_run(run_id)["status"] == "interrupted")
            with reader.run(run_id, take_over=not expires) as run:
                payer = run.call("pay", pay)
            if wakes == "last":
                wake()
        finally:
            worker.kill()
    assert "Fenced" in said[0].splitlines()[-1]
    assert database.effects() == ["pay"]
    assert payer == (worker.pid if pause == "after" else os.getpid())
    [late] = [each for each in reader.events(run_id, type="tool.result") if each["epoch"] == 1]
    assert late["data"]["outcome"] == its_result
    assert [call["call"] for call in reader.calls(run_id)] == ["pay"]
    assert [alert for alert in reader.alerts() if alert["run"] == run_id] == []


def test_attempts_and_probes_that_race_agree(database):
    def pay(connection, key):
        with contextlib.suppress(oncelog.Sealed):
            oncelog.Guard(connection).once(insert(connection), key=key, attempt=1)
        connection.commit()

    one, other, prober = (database.connect() for _ in range(3))
    done = 0
    with ThreadPoolExecutor(3) as pool:
        for number in range(20):
            key = f"k{number}"
            payers = [pool.submit(pay, one, key), pool.submit(pay, other, key)]
            found = oncelog.Guard(prober).probe(key=key, attempt=1)
            for payer in payers:
                payer.result()
            done += found == oncelog.Done("paid")
            assert len(database.effects()) == done


def test_a_rollback_takes_the_key_with_it(database):
    connection = database.connect()
    oncelog.Guard(connection).once(insert(connection), key="k", attempt=1)
    with pytest.raises(oncelog.OncelogError, match="no transaction may be open"):
        oncelog.Guard(connection).probe(key="k", attempt=1)
    connection.rollback()
    assert oncelog.Guard(connection).probe(key="k", attempt=1) == oncelog.Absent(sealed=True)
    assert database.effects() == []


def test_autocommit_is_refused(database):
    connection = database.connect(autocommit=True)
    with pytest.raises(oncelog.OncelogError, match="needs a transaction"):
        oncelog.Guard(connection).once(insert(connection), key="k", attempt=1)
    assert database.effects() == []


def test_an_effect_that_commits_halfway_is_not_repeated(database):
    connection = database.connect()

    def effect():
        insert(connection)()
        connection.commit()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        oncelog.Guard(connection).once(effect, key="k", attempt=1)
    with pytest.raises(oncelog.Unstorable, match="committed"):
        oncelog.Guard(connection).once(effect, key="k", attempt=2)
    assert database.effects() == ["pay"]


@pytest.mark.extra
@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_async_guard(database):
    import psycopg

    async def main():
        options = {"autocommit": True, "row_factory": psycopg.rows.dict_row}
        async with await psycopg.AsyncConnection.connect(database.address, **options) as db:

            async def effect():
                await db.execute("INSERT INTO effects VALUES ('pay')")
                return "paid"

            for attempt in (1, 2):
                async with db.transaction():
                    assert (
                        await oncelog.AsyncGuard(db).once(effect, key="k", attempt=attempt)
                        == "paid"
                    )
            assert await oncelog.AsyncGuard(db).probe(key="k", attempt=2) == oncelog.Done("paid")
            with pytest.raises(TypeError, match="AsyncGuard"):
                oncelog.Guard(db)

    asyncio.run(main())
    assert database.effects() == ["pay"]


def test_the_manual_has_the_sql():
    manual = re.sub(r" *--.*", "", (ROOT / "docs/reference/guard.md").read_text())
    manual = re.sub(r":(key|seal|json)\b", "?", manual)
    assert all(sql in manual for sql in (guard._TABLE, guard._LOCK, guard._KEEP))


def test_commits_reach_the_disk_whatever_the_connection_says(database):
    connection, sqlite = database.connect(), database.kind == "sqlite"
    connection.execute("PRAGMA synchronous = OFF" if sqlite else "SET synchronous_commit = off")
    if sqlite:
        connection.execute("BEGIN")
        with pytest.raises(oncelog.OncelogError, match="PRAGMA synchronous = FULL"):
            oncelog.Guard(connection).once(insert(connection), key="k", attempt=1)
    connection.commit()
    oncelog.Guard(connection).once(insert(connection), key="k", attempt=1)
    level = connection.execute("PRAGMA synchronous" if sqlite else "SHOW synchronous_commit")
    assert level.fetchone() == (2 if sqlite else "on",)
