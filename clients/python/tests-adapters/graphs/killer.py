"""Kills an agent at each point, lets it go on, and prints what happened, as JSON.

One import of LangGraph serves every process: this one only forks, and starts no thread.
"""

import asyncio
import collections
import gc
import json
import os
import signal
import sys
import time
import traceback
import uuid
from pathlib import Path

from langgraph import prebuilt
from scripted import GO, agent, nested, results, wish

import oncelog
from oncelog.langgraph import OncelogSaver, ToolNode

EFFECTS = ["a", "b"]
POINTS = ["before", "during", "after"]


def live(thread, guarded, mode, kill):
    def point(name, to):
        if kill == (name, to):
            os.kill(os.getpid(), signal.SIGKILL)

    def send(to: str) -> str:
        """Sends."""
        point("before", to)
        with open(thread, "a") as file:
            print(to, file=file)
        point("during", to)
        return to

    def wrap(request, execute):
        result = execute(request)
        point("after", result.content)
        return result

    class Slow(OncelogSaver):
        """Lags behind the graph, which `durability="async"` allows."""

        def put(self, *args):
            time.sleep(0.02 if kill else 0)
            return super().put(*args)

    # As a real model does, it makes up new ids whenever it is asked.
    turns = [lambda to=to: [wish("send", str(uuid.uuid4()), to=to)] for to in EFFECTS]
    node = (ToolNode if guarded else prebuilt.ToolNode)([send], wrap_tool_call=wrap)
    saver = Slow(take_over=True)
    graph = nested(agent(node, turns), saver) if mode == "nested" else agent(node, turns, saver)
    config = {"configurable": {"thread_id": thread}}
    input = None if graph.get_state(config).created_at else GO
    if mode == "nested":
        state = asyncio.run(graph.ainvoke(input, config))
    else:
        state = graph.invoke(input, config, durability=mode)
    assert results(state) == EFFECTS


def made(thread):
    return Path(thread).read_text().split() if Path(thread).exists() else []


def go_on(thread, *how):
    """As a person would: looks whether a call in doubt happened, and says so."""
    try:
        live(thread, *how, None)
    except oncelog.InDoubt as doubt:
        call, to = doubt.call, doubt.call["input"]["to"]
        found = (
            {"outcome": "done", "content": to} if to in made(thread) else {"outcome": "not_done"}
        )
        oncelog.Client().settle(thread, call["call"], attempt=call["attempt"], **found)
        Path(f"{thread}.doubt").touch()
        live(thread, *how, None)


def forked(function, *args):
    if not (child := os.fork()):
        try:
            function(*args)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    gc.freeze()  # Or each child would copy every page that the imports filled.
    counts = collections.defaultdict(collections.Counter)
    for setup in sys.argv[1:]:
        kind, mode = setup.split()
        how = kind == "guarded", mode
        for kill in [(name, to) for name in POINTS for to in EFFECTS]:
            thread = str(uuid.uuid4())
            assert forked(live, thread, *how, kill) == -signal.SIGKILL
            assert forked(go_on, thread, *how) == 0
            counts[setup].update(
                kills=1,
                repeated=int(len(made(thread)) > len(set(made(thread)))),
                skipped=len(set(EFFECTS) - set(made(thread))),
                doubts=int(Path(f"{thread}.doubt").exists()),
            )
    print(json.dumps(counts))
