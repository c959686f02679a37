"""The stores of the released formats, and what any server on one of them must answer."""

import json
import re
import tarfile

from harness import (
    ROOT,
    Case,
    ended,
    event,
    intent,
    oncelog,
    path_of,
    printed,
    result,
    settled,
    until,
    user,
)
from shared_server import decision, task

STORES = ROOT / "tests" / "stores"


def recorded_part(value, record):
    """`value`, less the fields that `record` lacks: replies may gain fields."""
    if isinstance(value, dict) and isinstance(record, dict):
        return {name: recorded_part(value[name], record[name]) for name in record if name in value}
    if isinstance(value, list) and isinstance(record, list) and len(value) == len(record):
        return list(map(recorded_part, value, record))
    return value


def unpack(kept, data):
    with tarfile.open(kept / "store.tar.xz") as archive:
        for entry in archive:
            (data / entry.name).write_bytes(archive.extractfile(entry).read())
    if any(data.glob("ORIGINAL-*")):
        printed(oncelog("repair", "--data", data, "--nothing-lost", "--json"))
    return data


def released():
    manual = (ROOT / "docs/internals/storage.md").read_text()
    present = re.search(r"format\s+version (\d+)", manual)[1]
    firsts = [STORES / f"format-{number}" for number in range(1, int(present) + 1)]
    return firsts + sorted(STORES.glob("format-*-*"))


class OldStoreCase(Case):
    def opens(self, kept, server=None):
        server = server or self.serve(data=unpack(kept, self.scratch()))
        answers = json.loads((kept / "answers.json").read_text())
        for _ in ("as it was left", "rebuilt from its events"):
            for target, record in answers.items():
                self.assertEqual(recorded_part(server.get(target), record), record, target)
            self.refused(server.request("GET", path_of("erased")), 410, "erased")
            self.assertTrue(printed(server.cli("verify", "--json"))["ok"])
            server.restart("--reindex")

        resumed = server.resume("doubt")
        self.assertEqual((resumed["epoch"], resumed["cursor"]["next"]), (2, "settle"))
        again = server.ask("doubt", 2, "charge", "pay", {"cents": 500})
        self.assertEqual((again["state"], again["execute"]), ("maybe_done", False))
        server.append("doubt", settled("charge", "not_done"))
        again = server.ask("doubt", 2, "charge", "pay", {"cents": 500})
        key = answers["/v1/runs/doubt"]["calls"][0]["key"]
        self.assertEqual((again["execute"], again["attempt"], again["key"]), (True, 2, key))
        server.append("erased", user("x"), expect_version=0)
        self.assertEqual([server.resume(run)["epoch"] for run in ("erased", "reused")], [2, 2])
        done = server.cli("audit", "check", kept / "head.json", "--run", "doubt")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.orchestration_goes_on(server, answers)
        if "/v1/runs/sleeper" in answers:
            self.sleeper_wakes(server)

    def sleeper_wakes(self, server):
        server.append("sleeper", event("signal.sent", signal="reply", value="Thanks"))
        self.assertEqual(server.call("sleeper", "answer")["value"], "Thanks")
        epoch = server.resume("sleeper")["epoch"]
        again = server.ask("sleeper", epoch, "retry", "mail", {"to": "x"}, adopt=True)
        self.assertEqual((again["execute"], again["content"]), (False, "Posted."))

    def orchestration_goes_on(self, server, answers):
        (pending,) = answers["/v1/approvals"]["calls"]
        server.append("planner", decision("wire"))
        epoch = server.resume("planner")["epoch"]
        view = server.ask("planner", epoch, "wire", "pay", {"cents": 900}, approval=True)
        self.assertEqual((view["execute"], view["key"]), (True, pending["key"]))
        server.append("planner", result("wire"), epoch=epoch)
        server.append(server.call("planner", "audit")["child"], ended())
        self.assertEqual(server.view("planner")["cursor"]["next"], "call_model")
        reminder = server.append("new", intent("a", "mail", once="invoice-42"), event("x.ping"))
        self.assertEqual(reminder["calls"][0]["content"], "Reminded.")
        until(lambda: "woken" in server.run_ids(), "the firing")
        for again in (task("again", "Look"), task("again", embedding=[1, 0])):
            self.refused(server.try_append("planner", again), 409, "duplicate_task")
        files = self.scratch()
        printed(server.cli("rewind", "planner", "--to", 6, "--dir", files, "--json"))
        self.assertEqual((files / "plan.txt").read_text(), "Pay.\n")
        self.assertTrue(printed(server.cli("verify", "--json"))["ok"])
