"""Tells a test that let the injected error through from one that found something wrong."""

from __future__ import annotations

import traceback
from types import FrameType
from typing import Any, Iterator

from . import frames, statuses

LONGEST_MESSAGE = 300
DRIVERS = ("psycopg", "asyncpg", "pg8000", "aiopg")
# A server that a test calls may drop the request.
HTTP_CLIENTS = ("http.client", "httpcore", "aiohttp")
DROPPED = {"RemoteProtocolError", "ReadError", "ServerDisconnectedError"}
# Nobody raises these to pass an error on. In a handler, they are the handler's own mistake.
MISTAKES = (ArithmeticError, AttributeError, LookupError, NameError, TypeError, RecursionError)

# The SQLSTATEs of a lost connection, by their starts. The plugin adds those that the run injects.
injected_states = ["08", "57P"]


def is_of_a_driver(error: BaseException) -> bool:
    return type(error).__module__.startswith(DRIVERS)


def is_of_the_database(error: BaseException) -> bool:
    return is_of_a_driver(error) or type(error).__module__.startswith(("sqlalchemy", "django.db"))


def is_injected(error: BaseException) -> bool:
    kinds = [it.__name__ for it in type(error).__mro__]
    if is_of_a_driver(error):
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        is_lost = kinds[0] == "DatabaseError" or {"OperationalError", "InterfaceError"} & {*kinds}
        return bool(state.startswith(tuple(injected_states)) if state else is_lost)
    # These could be of anything, such as a mock. A timeout cancels the driver where it waits.
    modules = (
        str(it.f_globals.get("__name__")) for it, _ in traceback.walk_tb(error.__traceback__)
    )
    is_abrupt = {"ConnectionError", "TimeoutError", "CancelledError", *DROPPED} & {*kinds}
    return bool(is_abrupt) and any(it.startswith(DRIVERS + HTTP_CLIENTS) for it in modules)


def passes_on(error: BaseException, depth: int = 20) -> bool:
    """Whether it is the injected error, or stands for it."""
    if depth == 0 or is_injected(error):
        return depth > 0
    members = getattr(error, "exceptions", None)
    if isinstance(members, tuple) and members:
        return all(passes_on(it, depth - 1) for it in members)
    wrapped = [error.__cause__, getattr(error, "orig", None), *error.args]
    given = [it for it in wrapped if isinstance(it, BaseException)]
    if given:
        return any(passes_on(it, depth - 1) for it in given)
    # It was raised while the other was handled: on purpose, or by a retry or a clean-up that failed.
    handled, innermost = error.__context__, frames_of(error)[:1]
    is_users = any(it.kind in (frames.USER, frames.TEST) for it in innermost)
    is_new = is_of_the_database(error) or isinstance(error, MISTAKES)
    is_new |= isinstance(error, AssertionError) and is_users
    return handled is not None and not is_new and passes_on(handled, depth - 1)


def frames_of(error: BaseException) -> frames.Frames:
    return [frames.describe(*it) for it in traceback.walk_tb(error.__traceback__)][::-1]


def values_in(frame: FrameType) -> Iterator[object]:
    """Its variables, and the parts of the assertion that failed, which pytest keeps among them."""
    own = dict(frame.f_locals)
    for value in [*own.values(), *statuses.fields_of(own.get("self")).values()]:
        yield from value[:100] if type(value) in (list, tuple) else [value]


def said_to_the_test(error: BaseException) -> str | None:
    """How the code under test said that it had failed, before the test raised `error`."""
    every = traceback.walk_tb(error.__traceback__)
    tests = [frame for frame, line in every if frames.describe(frame, line).kind == frames.TEST]
    values = [value for frame in tests for value in values_in(frame)]
    for value in values:
        # As `pytest.raises` and `assertRaises` keep it.
        fields = statuses.fields_of(value)
        for caught in (value, *(fields.get("_excinfo") or ())[1:2], fields.get("exception")):
            if issubclass(type(caught), BaseException) and passes_on(caught):  # type: ignore[arg-type]
                return f"the test caught {type(caught).__name__}"
    if type(error).__name__ == "CalledProcessError":
        return "the test got CalledProcessError"
    status = statuses.unexpected_status([error, *values], tests, str(error))
    return None if status is None else f"the test got the status {status}"


def judge(error: BaseException) -> dict[str, Any]:
    """The fields of a test's result, when this ended its call."""
    every = frames_of(error)
    own, test = frames.below_the_test(every)
    name = type(error).__name__
    if passes_on(error):
        is_the_tests = test and not own and not isinstance(error, AssertionError)
        if frames.is_fixture(every) and not any(it.code.co_name.endswith("etUp") for it in every):
            return {"outcome": "passed"}
        if not is_the_tests or not is_of_the_database(error):
            return {"outcome": "loud", "error": f"the test got {name}"}
    said = said_to_the_test(error)
    if said:
        return {"outcome": "loud", "error": said}
    lines = str(error).strip().splitlines()
    place = test or next(iter(own), None)
    return {
        "outcome": "own-query" if passes_on(error) else "failed",
        "error": name,
        "message": lines[0][:LONGEST_MESSAGE] if lines else "",
        "at": place and {"file": place.code.co_filename, "line": place.line},
    }
