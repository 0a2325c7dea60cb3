"""Tells a test that let a lost connection through from one that found something wrong."""

from __future__ import annotations

import traceback
from typing import Any, Iterable, Iterator

from . import frames

LONGEST_MESSAGE = 300
DRIVERS = ("psycopg", "asyncpg", "pg8000", "aiopg")
CONNECTION_ERRORS = {"OperationalError", "InterfaceError", "DatabaseError", "PoolTimeout"}
# Nobody raises these to pass an error on. In a handler, they are the handler's own mistake.
MISTAKES = (ArithmeticError, AttributeError, LookupError, NameError, TypeError, RecursionError)
FAILURE_FIELDS = {"status_code": 500, "status": 500, "exit_code": 1, "returncode": 1}


def is_of_a_driver(error: BaseException) -> bool:
    return type(error).__module__.startswith(DRIVERS)


def is_lost_connection(error: BaseException) -> bool:
    if not is_of_a_driver(error):
        return isinstance(error, (ConnectionError, TimeoutError))
    state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
    return state.startswith(("08", "57P")) if state else type(error).__name__ in CONNECTION_ERRORS


def is_of_the_database(error: BaseException) -> bool:
    return is_of_a_driver(error) or type(error).__module__.startswith(("sqlalchemy", "django.db"))


def passes_on(error: BaseException, depth: int = 20) -> bool:
    """Whether it is the driver's error for a lost connection, or stands for it."""
    if depth == 0 or is_lost_connection(error):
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


def values_in_the_test(error: BaseException) -> Iterator[object]:
    """Its variables, and the parts of the assertion that failed, which pytest keeps among them."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frames.describe(frame, line).kind == frames.TEST:
            for value in list(frame.f_locals.values()):
                yield from value[:100] if type(value) in (list, tuple) else [value]


def failure_among(values: Iterable[Any]) -> str | None:
    """What shows that the code under test said that it had failed."""
    for value in values:
        # Reading a property could run a query.
        try:
            fields = object.__getattribute__(value, "__dict__")
        except AttributeError:
            continue
        caught = [value, *(fields.get("_excinfo") or ())[1:2], fields.get("exception")]
        for error in caught:
            if issubclass(type(error), BaseException) and passes_on(error):
                return f"the test caught {type(error).__name__}"
        kind = type(value).__name__
        if kind.endswith(("Response", "Result", "Process", "ServerError")):
            for field, least in FAILURE_FIELDS.items():
                status = getattr(value, field, None)
                if isinstance(status, int) and abs(status) >= least:
                    return f"the test got the status {status}"
    return None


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
    said = failure_among([getattr(error, "response", None), *values_in_the_test(error)])
    if said or name == "CalledProcessError":
        return {"outcome": "loud", "error": said or f"the test got {name}"}
    lines = str(error).strip().splitlines()
    place = test or next(iter(own), None)
    return {
        "outcome": "own-query" if passes_on(error) else "failed",
        "error": name,
        "message": lines[0][:LONGEST_MESSAGE] if lines else "",
        "at": place and {"file": place.code.co_filename, "line": place.line},
    }
