"""The tool that the three agents share. Its schema comes from its signature."""

import sqlite3
from contextlib import closing
from typing import Annotated, Any

import oncelog

SYSTEM = "You work at a shop's help desk."
PROMPT = "Orders 41 and 42 arrived broken. Refund 500 cents for each."


def connect() -> sqlite3.Connection:
    """Tools run side by side, so each call has a connection of its own."""
    db = sqlite3.connect("shop.db", timeout=30)
    db.execute("CREATE TABLE IF NOT EXISTS refunds (order_id INTEGER, cents INTEGER)")
    oncelog.Guard(db).create_table()
    return db


def find_refund(order_id: int, cents: int) -> oncelog.Done | oncelog.Absent:
    with closing(connect()) as db:
        return oncelog.Guard(db).probe()


@oncelog.tool(repeat="unsafe", probe=find_refund)
def refund(order_id: int, cents: Annotated[int, "The amount, in cents"]) -> Any:
    """Pays money back for an order."""
    with closing(connect()) as db, db:

        def pay() -> str:
            db.execute("INSERT INTO refunds VALUES (?, ?)", (order_id, cents))
            return f"Refunded order {order_id}"

        return oncelog.Guard(db).once(pay)
