import functools
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar

from asyncpg import PostgresConnectionError
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.ext.asyncio import AsyncSession

P = ParamSpec("P")
T = TypeVar("T")
Service = Callable[Concatenate[AsyncSession, P], Awaitable[T]]


def is_connection_error(error: Exception) -> bool:
    """With asyncpg, a lost connection is seldom an OperationalError, and not always wrapped."""
    if isinstance(error, DBAPIError) and error.connection_invalidated:
        return True
    return isinstance(error, OperationalError | PostgresConnectionError | OSError)


def retry(function: Service[P, T]) -> Service[P, T]:
    """Calls the function once more, on a new connection, if it loses its own."""

    @functools.wraps(function)
    async def wrapper(session: AsyncSession, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await function(session, *args, **kwargs)
        except Exception as error:
            if not is_connection_error(error):
                raise
            await session.invalidate()
            return await function(session, *args, **kwargs)

    return wrapper
