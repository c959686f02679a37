"""oncelog.http against a service that gives scripted replies."""

import contextlib
import email.utils
import socket
import time
import types

import httpx
import pytest
from harness import serving

import oncelog

QUICK = oncelog.Retry(first_ms=1, max_ms=1)
REPLAYED = {"Idempotent-Replayed": "true"}


@pytest.fixture(scope="module")
def listening():
    service = types.SimpleNamespace()

    def answer(method, path, headers, body):
        service.requests.append((method, path, headers, body))
        reply = service.replies.pop(0)
        status, more = reply if isinstance(reply, tuple) else (reply, {})
        return status and (status, "text/plain", f"{path} {headers['X-Shop']}".encode(), more)

    with serving(answer) as service.url:
        yield service


@pytest.fixture
def service(listening):
    listening.requests, listening.replies = [], []
    return listening


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def call(reader, run_id):
    """Makes the function a tool, calls it, and gives the call's view."""

    def call(function, **options):
        with reader.run(run_id) as run, contextlib.suppress(oncelog.OncelogError):
            run.call("call", oncelog.tool(function, name="tool", **options))
        return reader.get_call(run_id, "call")

    return call


@pytest.fixture(params=["plain", "async"])
def posting(request):
    def posting(url, **options):
        async def awaited():
            return (await oncelog.http.apost(url, **options)).status_code

        if request.param == "async":
            return awaited
        return lambda: oncelog.http.post(url, **options).status_code

    return posting


def test_it_sends_the_key(service, call, posting):
    service.replies = [201]
    view = call(posting(service.url, json={"a": 1}, headers={"X-Shop": "7"}))
    [(method, _, headers, body)] = service.requests
    assert (view["value"], method, body.replace(b" ", b"")) == (201, "POST", b'{"a":1}')
    sent = [headers[name] for name in ("Idempotency-Key", "Oncelog-Attempt", "X-Shop")]
    assert sent == [view["key"], "1", "7"]


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        *[(status, "failed") for status in (400, 401, 402, 404, 422, (409, REPLAYED))],
        *[(status, "intended") for status in (425, 429, (400, {"Stripe-Should-Retry": "true"}))],
        *[(status, "maybe_done") for status in (None, 408, 409, 500, 503, (500, REPLAYED))],
        ((409, {"Stripe-Should-Retry": "true"}), "maybe_done"),
        ((500, {"Stripe-Should-Retry": "false"}), "maybe_done"),
        ((303, {"Location": "/there"}), "maybe_done"),
        ((307, {"Location": "/there"}), "maybe_done"),
    ],
)
def test_each_reply_is_sorted(service, call, reply, state):
    service.replies = [reply]
    with httpx.Client(follow_redirects=True, trust_env=False, verify=False) as own:
        view = call(lambda: oncelog.http.post(service.url, client=own))
    assert (view["state"], len(service.requests)) == (state, 1)


def test_a_refused_connection_is_not_done_and_silence_is_a_doubt(call, posting, closed_port):
    assert call(posting(closed_port))["state"] == "intended"
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        view = call(
            posting(f"http://127.0.0.1:{deaf.getsockname()[1]}", timeout=(30, 0.05, 30, 30))
        )
    assert (view["state"], "ReadTimeout" in view["error"]) == ("maybe_done", True)


@pytest.mark.parametrize(
    "options", [{"json": object()}, {"headers": {"X-Shop": "marmalade\n"}}, {"jsn": 1}]
)
def test_a_request_that_cannot_be_built_never_left(service, call, options):
    view = call(lambda: oncelog.http.post(service.url, **options))
    assert (view["state"], service.requests) == ("intended", [])
    assert "marmalade" not in view["error"]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7000, 7000), ("date", 1, 600_000), ("9" * 400, 10**10, 10**11), ("soon", 0, 0)],
    ids=["seconds", "date", "huge", "nonsense"],
)
def test_retry_after(service, call, reader, run_id, status, header, least, most):
    date = email.utils.formatdate(time.time() + 600, usegmt=True)
    service.replies = [(status, {"Retry-After": date if header == "date" else header})]
    call(lambda: oncelog.http.post(service.url))
    [result] = reader.events(run_id, type="tool.result")
    assert least <= result["data"].get("retry_after_ms", 0) <= most


@pytest.mark.parametrize(
    ("replies", "state"),
    [
        ([None, 401, 200], "done"),
        ([None, 429, 402, (402, REPLAYED)], "failed"),
        ([429, 402], "failed"),
    ],
)
def test_a_refusal_is_final_only_if_no_earlier_attempt_is_in_doubt(service, call, replies, state):
    service.replies = list(replies)
    view = call(lambda: oncelog.http.post(service.url).text, repeat="keyed", retry=QUICK)
    assert (view["state"], view["attempt"]) == (state, len(replies))


def test_a_refusal_in_a_probe_does_not_fail_the_call(service, call):
    service.replies = [None, 404]
    view = call(
        lambda: oncelog.http.post(service.url),
        probe=lambda: oncelog.http.request("GET", service.url),
    )
    assert (view["state"], view["probe"]["answer"]) == ("maybe_done", "unknown")


@pytest.mark.parametrize(
    ("first", "second", "state"),
    [
        ("POST", 429, "maybe_done"),
        ("POST", 400, "maybe_done"),
        ("POST", "refused", "maybe_done"),
        ("POST", "raised", "maybe_done"),
        ("GET", 429, "intended"),
    ],
)
def test_a_second_request_says_nothing_of_the_first(
    service, call, closed_port, first, second, state
):
    def both():
        oncelog.http.request(first, service.url)
        if second == "raised":
            raise oncelog.NotDone
        url = closed_port if second == "refused" else service.url
        oncelog.http.post(url, headers={"idempotency-key": f"{oncelog.current().key}-2"})

    service.replies = [200, second]
    assert call(both)["state"] == state


def test_a_key_goes_with_one_request_only(service, call):
    def all_four():
        with contextlib.suppress(oncelog.Failed):
            oncelog.http.post(service.url, json="refused")
        with contextlib.suppress(oncelog.Unclear):
            oncelog.http.post(service.url, json="first")
        oncelog.http.post(service.url, json="first")
        oncelog.http.post(service.url, json="second")

    service.replies = [400, 500, 200]
    view = call(all_four)
    assert (view["state"], len(service.requests)) == ("maybe_done", 3)
    assert "its own Idempotency-Key" in view["error"]


@pytest.mark.parametrize("status", [400, 429, 500, None])
def test_no_secret_of_the_request_is_recorded(service, call, reader, run_id, status):
    service.replies = [status]
    url = service.url.replace("//", "//ada:marmalade1@") + "/hooks/marmalade2?x=marmalade3"
    call(lambda: oncelog.http.post(url, headers={"X-Shop": "marmalade4"}))
    stored = str(list(reader.events(run_id)))
    assert ("POST to 127.0.0.1" in stored, "marmalade" in stored) == (True, False)


def test_it_works_only_inside_a_tool(service):
    with pytest.raises(oncelog.OncelogError, match="only inside a tool"):
        oncelog.http.post(service.url)
    assert service.requests == []
