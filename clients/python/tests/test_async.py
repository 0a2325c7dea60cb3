import asyncio
import inspect
from pathlib import Path

import psycopg
import pytest
from support import PATIENCE, assert_connects, slow_line

import pgchaos

pytestmark = pytest.mark.usefixtures("client")


def test_a_decorated_coroutine_has_the_fault_while_it_runs() -> None:
    @pgchaos.fault("error", when="before-statement", sql="select 1", sqlstate="57P01")
    async def query() -> str:
        async with await psycopg.AsyncConnection.connect(autocommit=True) as connection:
            with pytest.raises(psycopg.errors.AdminShutdown):
                await connection.execute("select 1")
        return "done"

    assert inspect.iscoroutinefunction(query)
    assert asyncio.run(query()) == "done"


def test_a_timeout_in_the_block_removes_the_fault() -> None:
    async def main() -> None:
        async with asyncio.timeout(None) as deadline, pgchaos.fault("refuse"):
            with pytest.raises(psycopg.OperationalError, match="refused"):
                await psycopg.AsyncConnection.connect()
            deadline.reschedule(0)
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert_connects()


@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_the_loop_runs_during_a_request_and_cancelling_it_leaves_no_fault(
    method: str, tmp_path: Path
) -> None:
    async def main() -> None:
        async def block() -> None:
            async with pgchaos.fault("refuse", client=line.client):
                assert method == "DELETE"

        task = asyncio.create_task(block())
        assert await asyncio.to_thread(line.is_holding.wait, PATIENCE)
        for _ in range(3):
            task.cancel()
            await asyncio.sleep(0)
        assert not task.done()
        line.release.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    with slow_line(tmp_path, method) as line:
        asyncio.run(main())
    assert_connects()


@pytest.mark.usefixtures("no_gate")
def test_without_the_gate_not_even_the_address_is_read(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PGCHAOS_URL", "nonsense")

    async def main() -> pgchaos.Injection:
        async with pgchaos.fault("refuse") as injection:
            return injection

    assert asyncio.run(main()).run is None
