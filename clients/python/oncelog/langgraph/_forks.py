"""A replay's calls keep their ids, although LangGraph from 1.1.7 replays on a copy.

The copy of the checkpoint has another id and step, and a task's id is a hash of both.
"""

import uuid
from collections.abc import Iterable

from langchain_core.runnables import RunnableConfig
from langgraph.pregel._algo import _xxhash_str

from ..errors import OncelogError
from ..views import Call
from ._history import History


def check_replay(graph: str, named: Iterable[str], calls: Iterable[Call]) -> None:
    """On a copy, a subgraph begins anew, even if the configuration has `named` its checkpoint."""
    inner = tuple(f"{ns}|" for ns in named if ns and not f"{graph}|".startswith(f"{ns}|"))
    # A long id is a hash, which may be of any namespace.
    if inner and any(call["call"].startswith((*inner, "langgraph:")) for call in calls):
        raise OncelogError(
            "this LangGraph would run the subgraph from its start, not from that checkpoint, and "
            "so repeat its calls. Continue with a config that names only the thread"
        )


def original_namespace(config: RunnableConfig, history: History) -> str:
    """The task's `checkpoint_ns`, as it is at the checkpoint that the replay began from."""
    configurable = config["configurable"]
    namespace: str = configurable["checkpoint_ns"]
    if not history.originals:
        return namespace
    graph, _, _ = namespace.rpartition("|")
    checkpoint = configurable["checkpoint_map"].get(graph)
    if (original := history.originals.get((graph, checkpoint))) is None:
        return namespace
    metadata = config["metadata"]
    node, _, task = namespace.rpartition(":")
    kind, index, *_ = metadata["langgraph_path"]
    cause = sorted(metadata["langgraph_triggers"]) if kind == "__pregel_pull" else [str(index)]

    def task_at(checkpoint: str, step: int) -> str:
        name = metadata["langgraph_node"]
        return _xxhash_str(uuid.UUID(checkpoint).bytes, node, str(step), name, kind, *cause)

    if task_at(checkpoint, metadata["langgraph_step"]) != task:
        raise OncelogError(
            f"oncelog cannot tell which calls {node!r} made before this replay, so they could "
            "repeat. Give the graph new input, or use update_state"
        )
    return f"{node}:{task_at(original, metadata['langgraph_step'] - 1)}"
