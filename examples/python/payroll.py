"""Each payday a trigger wakes an agent, a sub-agent adds up the wages, and a person approves them.

Usage: python payroll.py schedule EVERY_MS, then python payroll.py work LEASE_MS, as often as you
like. Decide with `oncelog approvals` and `oncelog approve`. Kill any worker, or the server.
"""

import sqlite3
import sys
from contextlib import closing
from typing import Any

import oncelog

LABELS = {"job": "payroll"}
PAYDAY = "It is payday."


def connect() -> sqlite3.Connection:
    db = sqlite3.connect("payroll.db", timeout=30)
    db.execute("CREATE TABLE IF NOT EXISTS payments (week INTEGER, cents INTEGER)")
    oncelog.Guard(db).create_table()
    return db


# The guard drops a repeated key, so any worker may repeat a payment that a crash left in doubt.
@oncelog.tool(repeat="keyed", approval=True)
def pay(week: int, cents: int) -> Any:
    """Pays a week's wages."""
    with closing(connect()) as db, db:
        insert = "INSERT INTO payments VALUES (?, ?)"
        return oncelog.Guard(db).once(lambda: db.execute(insert, (week, cents)).lastrowid)


add_up = oncelog.sub_agent("add_up", "Works out a week's wages, in cents.")


def manager(request: dict[str, Any]) -> dict[str, Any]:
    """Stands in for a model. For each payday it has the wages added up, then pays them."""
    messages = request["messages"]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    paid, added_up = divmod(len(results), 2)
    if added_up:
        return use("pay", f'{{"week": {paid + 1}, "cents": {results[-1]}}}')
    if paid < str(messages).count(PAYDAY):
        return use("add_up", f'{{"task": "Add up week {paid + 1}"}}')
    return reply(content="All is paid.")


def clerk(request: dict[str, Any]) -> dict[str, Any]:
    """Stands in for the sub-agent's model."""
    week = int(request["messages"][-1]["content"].split()[-1])
    return reply(content=str(1000 + week))


def use(tool: str, arguments: str) -> dict[str, Any]:
    function = {"name": tool, "arguments": arguments}
    return reply(tool_calls=[{"id": "call", "type": "function", "function": function}])


def reply(**message: Any) -> dict[str, Any]:
    stop = "tool_calls" if "tool_calls" in message else "stop"
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": stop}]}


def handle(run: oncelog.Run) -> None:
    if run.view["parent"]:
        run.end(content=run.agent(model=clerk, format="openai-chat"))
    else:
        run.agent(model=manager, format="openai-chat", tools=[add_up, pay])


with oncelog.Client() as log:
    match sys.argv[1:]:
        case ["schedule", every_ms]:
            # Children inherit the labels, so these workers take them, and no other job's runs.
            data = {"labels": LABELS}
            log.append("payroll", [{"id": "labels", "type": "run.configured", "data": data}])
            log.set_trigger(
                "payday", run="payroll", content=PAYDAY, every_ms=int(every_ms), missed="all"
            )
        case ["work", ttl_ms]:
            log.work(handle, labels=LABELS, concurrency=2, ttl_ms=int(ttl_ms))
        case _:
            sys.exit(__doc__)
