"""What the child processes run."""

import asyncio
import contextlib
import os
import pathlib
import runpy
import signal
import sys
import uuid

from agents import Agent, RunHooks, Runner, SQLiteSession, function_tool, set_tracing_disabled
from harness import ROOT, environment
from scripted import Scripted, call, finish, results, say

import oncelog
from oncelog.openai_agents import DurableRunner

IN_DOUBT = 3


class Clerk(Scripted):
    """Asks for what its input shows no result of, under a new id each time."""

    def next_turn(self, input):
        seen, id = " ".join(results(input)), uuid.uuid4().hex
        if "made a" not in seen:
            return [call("make", id, what="a")]
        if self.turns:
            return [call(self.turns[0], id)]
        return [say("All made.")] if "made b" in seen else [call("make", id, what="b")]


def work(url, run_id, directory, streamed, kill_at):
    """Makes a, hands off, and makes b. With no `url`, it has only the SDK's session."""
    set_tracing_disabled(True)
    os.chdir(directory)

    def point(*here):
        if here == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    class Hooks(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            point(context.tool_arguments[-3], "before")

        async def on_tool_end(self, context, agent, tool, result):
            point(result[-1], "after")

    @function_tool
    def make(what: str) -> str:
        point(what, "entered")
        with open("effects", "a") as file:
            file.write(what)
        point(what, "effected")
        return f"made {what}"

    second = Agent(name="second", model=Clerk(), tools=[make])
    first = Agent(name="first", model=Clerk("transfer_to_second"), tools=[make], handoffs=[second])
    options = {"hooks": Hooks(), "session": SQLiteSession("s", "session.db")}

    async def main():
        if url is None:
            return await finish(Runner, streamed, first, "Make all.", **options)
        async with oncelog.AsyncClient(url) as log, log.run(run_id, take_over=True) as run:
            return await finish(DurableRunner(run), streamed, first, "Make all.", **options)

    try:
        assert asyncio.run(main()).final_output == "All made."
    except oncelog.InDoubt as doubt:
        pathlib.Path("doubt").write_text(doubt.command)
        sys.exit(IN_DOUBT)


def example(directory, arguments, variables):
    os.chdir(directory)
    kept = environment(**variables)
    os.environ.clear()
    os.environ.update(kept)
    pathlib.Path("pid").write_text(str(os.getpid()))
    script = ROOT / "examples/python/agents_sdk.py"
    sys.path.insert(0, str(script.parent))
    sys.argv = [str(script), *arguments]
    with open("output", "w") as output, contextlib.redirect_stdout(output):
        runpy.run_path(str(script), run_name="__main__")
