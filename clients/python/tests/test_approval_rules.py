from decimal import Decimal

import pytest
from models import Model, ask

import oncelog


def refund_with(rule, paid):
    def refund(order: int, amount: Decimal = Decimal(500)):
        paid.append(order)

    return oncelog.tool(refund, approval=rule)


def test_a_rule_gets_the_typed_arguments_that_it_names_once(log, run_id):
    paid, asked = [], []

    def rule(amount):
        asked.append(amount)
        return amount > 100

    with log.run(run_id) as run:
        run.call("small", refund_with(rule, paid), order=1, amount=Decimal("9.90"))
        with pytest.raises(oncelog.AwaitingApproval):
            run.call("large", refund_with(rule, paid), order=2)
        with pytest.raises(oncelog.AwaitingApproval):
            run.call("large", refund_with(lambda: False, paid), order=2)
        log.approve(run_id, "large")
        run.call("large", refund_with(rule, paid), order=2)
    assert (paid, asked) == ([1, 2], [Decimal("9.90"), Decimal(500)])


@pytest.mark.parametrize("rule", [lambda order: 1 / 0, lambda order: None, lambda order: 0])
def test_a_broken_rule_lets_nothing_run(reader, run_id, rule):
    paid = []
    with reader.run(run_id) as run:
        with pytest.raises((TypeError, ZeroDivisionError), match=r"True or False|by zero"):
            ask(run, Model([("refund", {"order": 1})]), refund_with(rule, paid))
        with pytest.raises((TypeError, ZeroDivisionError), match=r"True or False|by zero"):
            run.call("pay", refund_with(rule, paid), order=2)
    assert (paid, [call["attempt"] for call in reader.calls(run_id)]) == ([], [0])


def test_a_rule_cannot_name_what_the_tool_lacks():
    with pytest.raises(TypeError, match="'cents'"):
        refund_with(lambda cents: True, [])


def test_a_models_calls_are_held_by_the_rule(log, run_id):
    paid, asked = [], []
    refund = refund_with(lambda amount: asked.append(amount) or amount > 100, paid)
    wishes = [{"order": 1, "amount": 5}, {"order": 2, "amount": 200}, {"amount": 300}]
    model = Model([("refund", wish) for wish in wishes], "Done.")
    with log.run(run_id) as run:
        with pytest.raises(oncelog.AwaitingApproval) as raised:
            ask(run, model, refund)
        assert [call["state"] for call in log.calls(run_id)] == [
            "done",
            "awaiting_approval",
            "cancelled",
        ]
        log.approve(run_id, raised.value.call["call"])
        assert ask(run, model, refund) == "Done."
    assert (paid, sorted(asked)) == ([1, 2], [5, 200])


def test_nobody_is_asked_to_approve_a_call_that_could_not_run(log, run_id):
    model = Model([("refund", {"order": "one"})], "Oh.")
    with log.run(run_id) as run:
        assert ask(run, model, refund_with(True, [])) == "Oh."
    assert "order must be an integer" in str(model.results())
