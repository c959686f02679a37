import asyncio
import contextlib
import gc
import os
import uuid

import httpx
import pytest
from harness import PATIENCE, Proxy, Server, serving

import oncelog
from oncelog.langgraph import OncelogSaver

for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
    del os.environ[name]  # No tracing.
gc.freeze()  # Each collection would walk all that LangGraph imported.


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    yield server
    server.kill()


@pytest.fixture
def log(server):
    with oncelog.Client(server.url) as log:
        yield log


@pytest.fixture
def proxy(server):
    with httpx.Client(trust_env=False, timeout=PATIENCE) as http:
        proxy = Proxy(server.url, http)
        with serving(proxy) as proxy.url, oncelog.Client(proxy.url, resend_for=0) as proxy.log:
            yield proxy


@pytest.fixture
def saver(log):
    """Opens a new saver each time."""
    with contextlib.ExitStack() as stack:
        yield lambda log=log, **options: stack.enter_context(OncelogSaver(log, **options))


@pytest.fixture
def thread():
    return f"thread-{uuid.uuid4()}"


@pytest.fixture
def config(thread):
    return {"configurable": {"thread_id": thread}}


@pytest.fixture(params=["plain", "async"])
def invoke(request, config):
    def invoke(graph, input, config=config, **options):
        if request.param == "plain":
            return graph.invoke(input, config, **options)
        return asyncio.run(graph.ainvoke(input, config, **options))

    return invoke
