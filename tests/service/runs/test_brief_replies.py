"""A client can decline what it has: its own inputs and results, and the start of a transcript."""

from harness import attempt, event, intent, path_of, result, settled, turn, user
from shared_server import FORMATS, SharedCase, decision


class EchoTest(SharedCase):
    def brief(self, route, **body):
        return self.server.post(path_of(self.r, route) + "?echo=false", epoch=1, **body).ok()

    def test_only_what_the_client_sent_is_left_out(self):
        self.server.resume(self.r)
        ask = {"id": "a", "attempt_id": "a1", "tool": "send", "input": {"to": "ada"}}
        asked = self.brief("calls", **ask)
        self.assertEqual(
            {**asked, "input": ask["input"]}, {**self.server.call(self.r, "a"), "execute": True}
        )
        self.assertNotIn("input", asked)
        done = result("a", value=7)
        for _ in range(2):
            (view,) = self.brief("events", events=[done])["calls"]
            self.assertEqual((view["state"], view["own_outcome"]), ("done", True))
            self.assertFalse({"input", "value"} & set(view))
        self.assertEqual(self.brief("calls", **ask)["value"], 7)

    def test_a_changed_input_and_anothers_outcome_are_told(self):
        self.add(intent("a", given=9900, approval=True), decision("a", "change", input=990))
        self.server.resume(self.r)
        (view,) = self.brief("events", events=[attempt("a")])["calls"]
        self.assertEqual(view["input"], 990)
        self.server.release(self.r, 1)
        self.add(event("tool.settled", **settled("a")["data"], value="a person's"))
        (view,) = self.brief("events", events=[result("a", value="late")])["calls"]
        self.assertEqual((view["value"], "own_outcome" in view), ("a person's", False))


class NewMessagesTest(SharedCase):
    def test_the_kept_messages_and_the_new_ones_are_the_transcript(self):
        for format in ("neutral", *FORMATS):
            run, mark, known, kept = self.r + format, "", [], []
            compaction = event("compaction", through=1, summary="In short.")
            for events in (
                [user("a")],
                turn("b"),
                [user("c")],
                [user("d")],
                turn("e"),
                [compaction],
            ):
                reply = self.server.append(run, *events, transcript=format, transcript_after=mark)
                mark, name = reply["transcript_mark"], reply["transcript_kept"]["list"]
                kept.append(reply["transcript_kept"]["count"])
                known = known[: kept[-1]] + reply["transcript"][name]
                whole = self.server.get(path_of(run, "transcript"), format=format)
                self.assertEqual({**reply["transcript"], name: known}, whole, format)
            self.assertEqual((kept[0], kept[1], kept[-1]), (0, 1, 0), format)
            self.assertGreaterEqual(kept[-2], 3, format)

    def test_a_mark_that_is_none_gets_all_and_one_needs_a_format(self):
        for mark in ("1", "1.", "9.x-", "-", "99999999999999999999999"):
            reply = self.server.append(
                self.r, user("a"), transcript="neutral", transcript_after=mark
            )
            self.assertEqual(reply["transcript_kept"]["count"], 0)
        self.rejects([user("a")], 400, "invalid", "transcript_after", transcript_after="")

    def test_there_is_no_older_part_until_the_whole_is_large_enough(self):
        self.add(user("a" * 400), *turn("b"), user("c"))
        target = path_of(self.r, "transcript")
        tokens = self.server.get(target, keep_tokens=10)["tokens"]
        cuts = [
            self.server.get(target, keep_tokens=10, above_tokens=n) for n in (tokens, tokens - 1)
        ]
        self.assertEqual([(cut["through"], len(cut["messages"])) for cut in cuts], [(0, 0), (1, 1)])
