import multiprocessing
import uuid

import pytest
from agents import set_tracing_disabled
from harness import PATIENCE, Server

import oncelog

set_tracing_disabled(True)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def reader(server):
    with oncelog.Client(server.url) as client:
        yield client


@pytest.fixture
def run_id():
    return f"run-{uuid.uuid4()}"


@pytest.fixture(scope="session")
def child():
    """Runs a function in a process of its own and gives its exit code. The SDK is imported once."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["warm"])

    def child(function, *arguments):
        process = context.Process(target=function, args=arguments)
        process.start()
        process.join(PATIENCE)
        process.kill()
        return process.exitcode

    return child
