import asyncio
import multiprocessing
import uuid

import pytest
from agents import function_tool, set_tracing_disabled
from harness import PATIENCE, Server
from scripted import finish

import oncelog
from oncelog.openai_agents import DurableRunner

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


@pytest.fixture
def within(server, run_id):
    def within(body, url=server.url, **options):
        async def main():
            async with (
                oncelog.AsyncClient(url, **options) as log,
                log.run(run_id, take_over=True) as run,
            ):
                return await body(run)

        return asyncio.run(main())

    return within


@pytest.fixture
def go(within):
    def go(agent, input="Go.", streamed=False, **options):
        return within(lambda run: finish(DurableRunner(run), streamed, agent, input, **options))

    return go


@pytest.fixture
def made():
    return []


@pytest.fixture
def make(made):
    @function_tool
    def make(what: str) -> str:
        made.append(what)
        return f"made {what}"

    return make


@pytest.fixture
def states(reader, run_id):
    return lambda: [call["state"] for call in reader.calls(run_id)]
