"""Finds the 5xx or the failing exit status by which the code under test said that it had failed."""

from __future__ import annotations

import collections
import functools
import http
import inspect
import re
from types import FrameType
from typing import Any

# The class of the responses that each module makes.
RESPONSES = {
    "aiohttp.web_response": "StreamResponse",
    "django.http.response": "HttpResponseBase",
    "httpx._models": "Response",
    "requests.models": "Response",
    "werkzeug.sansio.response": "Response",
}
EXPECTS_A_FAILING_EXIT = re.compile(r"(exit_code|returncode)\s*(!=\s*0|[=,]=?\s*[1-9])")

# Of the present test, which need not keep them.
responses: collections.deque[Any] = collections.deque(maxlen=200)


def watch_responses(module: Any) -> None:
    response = getattr(module, RESPONSES[module.__name__])
    make = response.__init__

    @functools.wraps(make)
    def make_and_keep(self: Any, /, *args: Any, **options: Any) -> None:
        make(self, *args, **options)
        responses.append(self)

    response.__init__ = make_and_keep


def fields_of(value: object) -> dict[str, Any]:
    """Reading a property instead could run a query."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def unexpected_status(values: list[object], tests: list[FrameType], message: str) -> int | None:
    """`values` are the test's own. It has asked for a status that it names or is given."""
    source = "".join(source_of(it) for it in tests)
    statuses = [getattr(it, "status_code", None) or getattr(it, "status", None) for it in responses]
    exits = []
    for value in values:
        kind, fields = type(value).__name__, fields_of(value)
        if kind.endswith(("Response", "Error")):
            statuses += [fields.get("status_code"), fields.get("status")]
        elif kind in ("Result", "CompletedProcess", "Popen"):
            exits += [fields.get("exit_code"), fields.get("returncode")]
    parameters = (it.f_locals.get(name) for it in tests for name in inspect.getargs(it.f_code).args)
    given = [it for it in parameters if type(it) in (int, http.HTTPStatus)]
    names = {it.value: it.name for it in http.HTTPStatus}
    for status in statuses:
        if isinstance(status, int) and 500 <= status < 600 and status not in given:
            named = rf"(?<!\d){status:d}(?!\d)|{names.get(status, status)}"
            is_asserted = f"{status:d}" in message.partition("\n")[0]
            if is_asserted or not re.search(
                rf"(?im)^.*(status|code|response|http).*({named})", source
            ):
                return int(status)
    failing = (it for it in exits if isinstance(it, int) and it != 0)
    return None if EXPECTS_A_FAILING_EXIT.search(source) else next(failing, None)


def source_of(frame: FrameType) -> str:
    try:
        return inspect.getsource(frame.f_code)
    except OSError:
        return ""
