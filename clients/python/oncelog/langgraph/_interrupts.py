"""Ctrl-C during a plain `invoke`, as the threads that make its calls see it."""

import sys
import threading

from .._io import Flag


class Interrupted:
    """Set while Ctrl-C or an exit is on its way out of a graph, or once `outer` is.

    LangGraph tells its threads nothing. It only waits for them, with the exception in hand.
    """

    def __init__(self, outer: Flag | None) -> None:
        self._outer = outer

    def is_set(self) -> bool:
        if self._outer and self._outer.is_set():
            return True
        handled: object = sys._current_exceptions().get(threading.main_thread().ident or 0)
        error = handled[1] if isinstance(handled, tuple) else handled  # A tuple before 3.12.
        if not (isinstance(error, KeyboardInterrupt | SystemExit) and error.__traceback__):
            return False
        # Once the program itself has caught it, a graph that runs is its clean-up.
        module = str(error.__traceback__.tb_frame.f_globals.get("__name__"))
        return module.startswith(("langgraph.", "langchain_core."))
