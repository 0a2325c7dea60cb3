import json
import os
import pickle
from datetime import timedelta
from importlib.resources import files

import psycopg
import pytest
from support import PATIENCE, assert_connects, assert_refused

import pgchaos


def over(scheme: str, **changes: str | None) -> pgchaos.Client:
    settings = {"token": os.environ["TOKEN"], "ca_file": os.environ["CERTIFICATE"]} | changes
    return pgchaos.Client(os.environ[f"{scheme}_URL"], **settings)


def test_the_installed_package_is_typed() -> None:
    assert files(pgchaos).joinpath("py.typed").is_file()


def test_an_injection_from_start_to_end(client: pgchaos.Client) -> None:
    fired_before = client.metrics().faults_fired
    run = client.inject("refuse", duration=timedelta(minutes=10), seed=7)
    assert (run.state, run.caller, run.seed) == ("armed", "nobody", 7)
    assert timedelta(minutes=10) <= run.expires - run.started < timedelta(minutes=11)
    assert [each.id for each in client.active()] == [run.id]
    assert client.status().active == 1
    with pytest.raises(TimeoutError, match="armed"):
        client.wait(run, timeout=0.01)

    with client.events(run) as events:
        assert_refused()
        assert next(each for each in events if each["event"] == "hit")["run"] == run.id

    assert client.reset() == [run.id]
    assert_connects()
    assert client.runs()[0] == client.run(run.id) == client.stop(run)
    assert client.metrics().faults_fired == fired_before + 1


@pytest.mark.parametrize("duration", ["250ms", 0.25, timedelta(milliseconds=250)])
def test_a_duration_has_three_spellings(client: pgchaos.Client, duration: pgchaos.Duration) -> None:
    run = client.wait(client.inject("latency", delay=duration, duration=duration), PATIENCE)
    assert run.faults[0].description == "latency 250ms"


def test_an_experiment_gives_its_verdict_and_files(
    client: pgchaos.Client, database: psycopg.Connection
) -> None:
    name = "postgres-connection-kill"
    assert name in [experiment.name for experiment in client.experiments()]
    run = client.start_experiment(
        name, target={"pid": os.getpid()}, port=database.info.port, baseline=0, settle=0
    )
    run = client.stop(run)
    assert (run.type, run.verdict, run.exit) == ("experiment", "inconclusive", 4)
    assert json.loads(client.file(run, "report.json"))["verdict"] == "inconclusive"


@pytest.mark.parametrize("scheme", ["HTTP", "HTTPS"])
def test_over_tcp(scheme: str) -> None:
    with pgchaos.fault("refuse", client=over(scheme), target={"cgroup": os.environ["CGROUP"]}):
        assert_refused()
    assert_connects()
    with pytest.raises(pgchaos.Refused, match="token") as raised:
        over(scheme, token="not-the-right-token").status()
    assert raised.value.code == "unauthorized"


def test_the_environment_names_the_daemon(monkeypatch: pytest.MonkeyPatch) -> None:
    for variable, source in {
        "URL": "HTTPS_URL",
        "TOKEN": "TOKEN",
        "CA_FILE": "CERTIFICATE",
    }.items():
        monkeypatch.setenv(f"PGCHAOS_{variable}", os.environ[source])
    assert pgchaos.Client().url.startswith("https")
    assert pgchaos.Client().status().enabled


def test_an_unknown_certificate_is_not_trusted() -> None:
    with pytest.raises(pgchaos.Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        over("HTTPS", ca_file=None).status()


def test_a_daemon_without_its_gate_says_why(disabled_client: pgchaos.Client) -> None:
    status = disabled_client.status()
    assert not status.enabled
    assert "PGCHAOS_ENABLED" in status.reason


@pytest.mark.parametrize(
    ("kind", "options", "code", "cause"),
    [
        ("rest", {}, "bad-request", "reset"),
        ("reset", {"wen": "idle"}, "bad-request", "when"),
        ("reset", {"duration": -1}, "bad-request", "negative"),
        ("reset", {"target": {"pid": int(os.environ["ROOTS_PID"])}}, "forbidden", "allow"),
    ],
)
def test_an_error_carries_the_cause(
    client: pgchaos.Client, kind: str, options: pgchaos.FaultOptions, code: str, cause: str
) -> None:
    with pytest.raises(pgchaos.Refused, match=cause) as raised:
        client.inject(kind, **options)
    assert pickle.loads(pickle.dumps(raised.value)).code == code


def test_an_id_is_never_a_path(client: pgchaos.Client) -> None:
    with pytest.raises(pgchaos.Refused) as raised:
        client.run("../status? x")
    assert raised.value.code == "not-found"


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("/run/pgchaos.sock", "", "expected unix:PATH"),
        ("http://host.invalid:7450", "secret", "in the clear"),
        ("https://me:secret@localhost", "", "no login"),
        ("http://localhost:7450", "secret\nHeader: x", "cannot carry"),
    ],
)
def test_a_bad_address_is_refused_without_showing_a_secret(
    url: str, token: str, cause: str
) -> None:
    with pytest.raises(ValueError, match=cause) as raised:
        pgchaos.Client(url, token=token)
    assert "secret" not in str(raised.value)


def test_this_process_is_no_target_on_another_host(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delattr("socket.create_connection")
    with pytest.raises(ValueError, match="give a target"):
        pgchaos.Client("https://host.invalid:7450").inject("reset")
