"""The context manager and the decorator."""

import inspect
import os
import signal
import socket
import threading
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest
from support import PATIENCE, assert_connects, assert_refused, slow_line

import pgchaos

pytestmark = pytest.mark.usefixtures("client")


def test_a_commit_whose_reply_is_lost_has_happened(database: psycopg.Connection) -> None:
    database.execute("create table orders (n int)")
    with pgchaos.fault("reset", when="after-commit", sql="insert into orders") as injection:
        with pytest.raises(psycopg.OperationalError):
            database.execute("insert into orders values (1)")
    assert injection.fired == 1
    assert injection.run.state == "finished"
    assert str(os.getpid()) in injection.run.target
    with psycopg.connect() as witness:
        assert witness.execute("select count(*) from orders").fetchone() == (1,)


def test_an_upload_is_cut_and_a_login_is_turned_away(database: psycopg.Connection) -> None:
    with pgchaos.fault("reset", after_request_bytes="10kB"):
        database.execute("select 1")
        with pytest.raises(psycopg.OperationalError):
            database.execute("select %s::text", ["x" * 20_000])
    with pgchaos.fault("error", when="login", sqlstate="57P03", hold=0.1):
        with pytest.raises(psycopg.OperationalError, match="starting up"):
            psycopg.connect()


def test_a_sweep_is_over_when_the_block_starts(database: psycopg.Connection) -> None:
    with pgchaos.fault("reset"), pytest.raises(psycopg.OperationalError):
        database.execute("select 1")


def test_a_block_that_outlasts_the_default_duration_is_warned() -> None:
    class ShortDefault(pgchaos.Client):
        def inject(self, kind: str) -> pgchaos.Run:
            return super().inject(kind, duration=0.01)

    client = ShortDefault()
    with pytest.warns(RuntimeWarning, match="give it a duration"):
        with pgchaos.fault("refuse", client=client, must_fire=False) as injection:
            client.wait(injection.run, PATIENCE)


def test_a_run_in_trouble_is_an_error_with_its_cause() -> None:
    with pgchaos.fault("refuse") as injection:
        assert_refused()
    sound = injection.run
    for trouble, cause in [
        ({"state": "interrupted"}, "died"),
        ({"errors": ["a rollback failed"]}, "a rollback failed"),
        ({"doubts": ["TLS hides it"]}, "TLS hides it"),
    ]:
        injection.run = replace(sound, **trouble)
        with pytest.raises(pgchaos.FaultFailed, match=cause):
            injection.wait_until_fired()


def test_an_exception_removes_the_fault_and_is_not_replaced() -> None:
    with pytest.raises(KeyError) as raised, pgchaos.fault("refuse"):
        raise KeyError
    assert "never fired" in raised.value.__notes__[0]
    assert_connects()


def test_an_interrupt_while_arming_leaves_no_fault(tmp_path: Path) -> None:
    with slow_line(tmp_path, "POST") as line:

        def interrupt(*_: object) -> None:
            line.release.set()
            raise KeyboardInterrupt

        def signal_once_armed() -> None:
            line.is_holding.wait(PATIENCE)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

        usual = signal.signal(signal.SIGUSR1, interrupt)
        threading.Thread(target=signal_once_armed).start()
        with pytest.raises(KeyboardInterrupt), pgchaos.fault("refuse", client=line.client):
            pytest.fail("the block ran")
        signal.signal(signal.SIGUSR1, usual)
    assert_connects()


def test_a_fault_that_never_fired_is_an_error_unless_waived() -> None:
    with pytest.raises(pgchaos.NeverFired, match="must_fire"), pgchaos.fault("refuse"):
        pass
    with pgchaos.fault("refuse", must_fire=False) as injection:
        with pytest.raises(pgchaos.NeverFired):
            injection.wait_until_fired(timeout=0)
    assert injection.fired == 0


def test_a_fault_that_cannot_be_removed_is_an_error(tmp_path: Path, client: pgchaos.Client) -> None:
    link = tmp_path / "link"
    link.symlink_to(client.url.removeprefix("unix:"))
    with pytest.raises(pgchaos.Unreachable, match="link"):
        with pgchaos.fault("refuse", client=pgchaos.Client(f"unix:{link}")) as injection:
            link.unlink()
    assert client.stop(injection.run).state == "finished"


def test_each_call_of_a_decorated_function_has_the_fault() -> None:
    @pgchaos.fault("refuse")
    def double(number: int) -> int:
        assert_refused()
        return 2 * number

    assert list(inspect.signature(double).parameters) == ["number"]
    for number in (1, 2):
        assert_connects()
        assert double(number) == 2 * number


def test_a_generator_cannot_be_decorated() -> None:
    def rows() -> object:
        yield

    with pytest.raises(TypeError, match="with"):
        pgchaos.fault("refuse")(rows)


@pytest.mark.usefixtures("no_gate")
def test_without_the_gate_nobody_is_contacted(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    with socket.create_server(str(tmp_path / "daemon"), family=socket.AF_UNIX) as listener:
        monkeypatch.setenv("PGCHAOS_URL", f"unix:{listener.getsockname()}")
        with pgchaos.fault("refuse") as injection:
            assert_connects()
            injection.wait_until_fired()
        assert injection.run is None
        pgchaos.fault("refuse")(assert_connects)()
        with pytest.raises(pgchaos.Disabled, match="in this process"):
            pgchaos.Client().inject("refuse")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_block_does_not_run_when_the_daemon_lacks_its_gate(
    disabled_client: pgchaos.Client,
) -> None:
    with pytest.raises(pgchaos.Disabled, match="daemon .*PGCHAOS_ENABLED"):
        with pgchaos.fault("refuse", client=disabled_client):
            pytest.fail("the block ran")


def test_the_block_does_not_run_without_a_daemon(tmp_path: Path) -> None:
    with pytest.raises(pgchaos.Unreachable, match="absent.*No such file"):
        with pgchaos.fault("refuse", client=pgchaos.Client(f"unix:{tmp_path}/absent")):
            pytest.fail("the block ran")
