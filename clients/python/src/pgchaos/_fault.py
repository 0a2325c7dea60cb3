import functools
import inspect
import logging
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar, Unpack, cast

from ._client import Client
from ._errors import Error, NeverFired
from ._gate import enabled
from ._injection import Injection
from ._options import FaultOptions
from ._scope import Scope
from ._waiting import despite_cancellation, despite_interrupt

P = ParamSpec("P")
R = TypeVar("R")

# The daemon counts `expires` from the end of arming, and the fault's time from its start.
_SLACK = timedelta(seconds=1)


def fault(
    kind: str,
    *,
    client: Client | None = None,
    must_fire: bool = True,
    **options: Unpack[FaultOptions],
) -> "Fault":
    """A fault for the length of a `with` or `async with` block, or of each call of a function.

    Unless PGCHAOS_ENABLED is true on entry, it does nothing and contacts nobody. Otherwise it
    raises if the fault cannot be armed or removed, and, with `must_fire`, if it never fired.
    """
    return Fault(kind, client, must_fire, options)


class Fault:
    """What `fault` returns."""

    def __init__(
        self, kind: str, client: Client | None, must_fire: bool, options: FaultOptions
    ) -> None:
        self._kind = kind
        self._client = client
        self._must_fire = must_fire
        self._options = options
        self._in_use = False
        self._scope: Scope | None = None

    def __enter__(self) -> Injection:
        if not self._claim():
            return Injection()
        try:
            return self._arm()
        except BaseException as error:
            self._lift(error)
            raise

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._in_use:
            despite_interrupt(lambda: self._lift(error))

    async def __aenter__(self) -> Injection:
        if not self._claim():
            return Injection()
        try:
            return await despite_cancellation(self._arm)
        except BaseException as error:
            await self.__aexit__(None, error, None)
            raise

    async def __aexit__(
        self, _type: object, error: BaseException | None, _traceback: object
    ) -> None:
        if self._in_use:
            await despite_cancellation(lambda: self._lift(error))

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        tests = inspect.isclass, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        if any(test(function) for test in tests):
            raise TypeError(f"{function!r} does its work after the call: use `with` inside it")
        fresh = functools.partial(Fault, self._kind, self._client, self._must_fire, self._options)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            with fresh():
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def call_async(*args: P.args, **kwargs: P.kwargs) -> Any:
            async with fresh():
                return await cast(Any, function(*args, **kwargs))

        return cast(Callable[P, R], call_async) if inspect.iscoroutinefunction(function) else call

    def _claim(self) -> bool:
        if self._in_use:
            raise RuntimeError("this fault is in use: call pgchaos.fault() for each block")
        self._in_use = enabled()
        return self._in_use

    def _arm(self) -> Injection:
        self._scope = Scope(self._client or Client())
        return self._scope.inject(self._kind, must_fire=self._must_fire, **self._options)

    def _lift(self, in_flight: BaseException | None) -> None:
        scope, self._scope, self._in_use = self._scope, None, False
        if not scope or not scope.injections:
            return
        [injection] = scope.injections
        try:
            injection.remove()
            scope.check()
        except Error as error:
            if not in_flight:
                raise
            # The block's own exception says more, and a cancellation must not be swallowed.
            in_flight.add_note(f"pgchaos: {error}")
            if not isinstance(error, NeverFired):
                logging.getLogger("pgchaos").error("removing the %s fault: %s", self._kind, error)
        run = injection.run
        lapsed = run and run.ended and run.expires and run.ended >= run.expires - _SLACK
        if lapsed and not in_flight and self._options.get("duration") is None:
            text = f"the {self._kind} fault expired before its block ended: give it a duration"
            warnings.warn(text, RuntimeWarning, stacklevel=1)
