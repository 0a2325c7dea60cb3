import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from django.db import OperationalError, connection

P = ParamSpec("P")
T = TypeVar("T")


def retry(function: Callable[P, T]) -> Callable[P, T]:
    """Calls the function once more, on a new connection, if it loses its own."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except OperationalError:
            connection.close()
            return function(*args, **kwargs)

    return wrapper
