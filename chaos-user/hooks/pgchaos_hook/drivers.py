"""Has each driver announce its statements. Each is patched where it has the connection to itself."""

from __future__ import annotations

import functools
from typing import Any

from .announce import announce, port_of


def patch_psycopg(psycopg: Any) -> None:
    def announce_on(connection: Any, sql: object) -> None:
        announce(sql, lambda: 0 if connection._pipeline else port_of(connection.pgconn.socket))

    def patch_cursor(cursor: Any) -> None:
        convert = cursor._convert_query

        def convert_and_announce(self: Any, *args: Any, **options: Any) -> Any:
            query = convert(self, *args, **options)
            announce_on(self._conn, query.query)
            return query

        cursor._convert_query = convert_and_announce

    cursors = {*psycopg.Cursor.__mro__, *getattr(psycopg, "ClientCursor", object).__mro__}
    for cursor in cursors:
        if "_convert_query" in vars(cursor):
            patch_cursor(cursor)

    # BEGIN, SAVEPOINT, COMMIT and ROLLBACK.
    execute = psycopg.BaseConnection._exec_command

    def announce_and_execute(self: Any, command: Any, *args: Any, **options: Any) -> Any:
        if isinstance(command, (str, bytes)):
            announce_on(self, command)
        return execute(self, command, *args, **options)

    psycopg.BaseConnection._exec_command = announce_and_execute


def patch_psycopg2(psycopg2: Any) -> None:
    """Its classes are written in C, so each connection and cursor is made of a subclass."""

    def announce_on(connection: Any, sql: Any, cursor: Any = None) -> None:
        if hasattr(sql, "as_string"):
            sql = sql.as_string(cursor)
        announce(sql, lambda: port_of(connection.fileno()))

    def subclass(base: Any, methods: dict[str, Any]) -> Any:
        names = {"__module__": base.__module__, "__slots__": ()}
        return type(base)(base.__name__, (base,), {**methods, **names})

    @functools.lru_cache(maxsize=None)
    def traced_cursor(base: Any) -> Any:
        def announcing(name: str) -> Any:
            def method(self: Any, *args: Any, **options: Any) -> Any:
                sql = args[0] if args else options.get("query", options.get("sql"))
                announce_on(self.connection, sql, self)
                return getattr(base, name)(self, *args, **options)

            return method

        return subclass(
            base, {it: announcing(it) for it in ("execute", "executemany", "copy_expert")}
        )

    @functools.lru_cache(maxsize=None)
    def traced_connection(base: Any) -> Any:
        def ending(name: str) -> Any:
            def method(self: Any, *args: Any, **options: Any) -> Any:
                announce_on(self, name)
                return getattr(base, name)(self, *args, **options)

            return method

        def cursor(self: Any, *args: Any, **options: Any) -> Any:
            factory = options.get("cursor_factory")
            # A connection's own `cursor` may choose the factory when it is given none.
            if base.cursor is psycopg2.extensions.connection.cursor:
                factory = factory or self.cursor_factory or psycopg2.extensions.cursor
            if len(args) < 2 and isinstance(factory, type):
                options["cursor_factory"] = traced_cursor(factory)
            return base.cursor(self, *args, **options)

        return subclass(
            base, {"cursor": cursor, **{it: ending(it) for it in ("commit", "rollback")}}
        )

    connect = psycopg2._connect

    def traced_connect(dsn: str, connection_factory: Any = None, **options: Any) -> Any:
        factory = connection_factory or psycopg2.extensions.connection
        if isinstance(factory, type):
            factory = traced_connection(factory)
        return connect(dsn, connection_factory=factory, **options)

    psycopg2._connect = traced_connect


def patch_asyncpg(asyncpg: Any) -> None:
    def patch(owner: Any, name: str, describe: Any) -> None:
        method = getattr(owner, name)

        @functools.wraps(method)
        async def announcing(self: Any, /, *args: Any, **options: Any) -> Any:
            connection, sql = describe(self, args[0] if args else options.get("query"))
            announce(sql, lambda: port_of(connection._transport.get_extra_info("socket").fileno()))
            return await method(self, *args, **options)

        setattr(owner, name, announcing)

    for name in ("execute", "_do_execute", "_copy_in"):
        patch(asyncpg.Connection, name, lambda self, sql: (self, sql))
    prepared = asyncpg.prepared_stmt.PreparedStatement
    patch(prepared, "_PreparedStatement__do_execute", lambda it, _: (it._connection, it._query))
