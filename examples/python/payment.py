"""A payment that happens once, and needs nobody to settle it: the ledger keeps a Guard.

Usage: python payment.py RUN. Kill it at any point, and run it again.
"""

import sqlite3
import sys
from contextlib import closing
from typing import Any

import oncelog

log = oncelog.Client()


def find_entry(account: str, cents: int) -> oncelog.Done | oncelog.Absent:
    with closing(sqlite3.connect("ledger.db")) as db:
        return oncelog.Guard(db).probe()


@log.tool(repeat="unsafe", probe=find_entry)
def book(account: str, cents: int) -> Any:
    # The inner `db` commits the entry and the guard's row together.
    with closing(sqlite3.connect("ledger.db")) as db, db:
        insert = "INSERT INTO entries VALUES (?, ?)"
        return oncelog.Guard(db).once(lambda: db.execute(insert, (account, cents)).lastrowid)


with closing(sqlite3.connect("ledger.db")) as db:
    db.execute("CREATE TABLE IF NOT EXISTS entries (account TEXT, cents INTEGER)")
    oncelog.Guard(db).create_table()

with log.run(sys.argv[1], take_over=True) as run:
    charge = run.call("charge", book, account="buyer", cents=-1999)
    payout = run.call("payout", book, account="seller", cents=1999)
    run.end()
print("Entries:", charge, payout)
