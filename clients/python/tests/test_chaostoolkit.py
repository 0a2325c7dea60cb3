"""The activities that the example leaves out. tests/tests/clients runs it with `chaos run`."""

import json
import os
from collections.abc import Iterator

import psycopg
import pytest
from support import assert_connects, assert_refused

import pgchaos
from pgchaos.chaostoolkit import _daemons, actions, probes

ME = {"target": {"pid": os.getpid()}, "port": os.environ["PGPORT"]}


@pytest.fixture(autouse=True)
def as_in_a_new_process(client: pgchaos.Client) -> Iterator[None]:
    yield
    _daemons.scopes.clear()
    _daemons.failures.clear()


def test_rolling_back_spares_others_runs_and_reset_does_not(client: pgchaos.Client) -> None:
    bystander = client.inject("reset", when="before-statement", sql="never sent")
    run = actions.inject("refuse", **ME, **{"for": "5m"})
    assert probes.active_runs() == 2
    with pytest.raises(pgchaos.NeverFired):
        probes.faults_fired(within=0)
    assert_refused()
    assert probes.faults_fired()
    assert not probes.agents_healthy(within=0)

    [ended] = json.loads(json.dumps(actions.roll_back()))
    assert (ended["id"], ended["state"]) == (run["id"], "finished")
    assert_connects()
    assert probes.metrics()["faults_fired_by_kind"]["refuse"] > 0
    assert actions.reset() == [bystander.id]


def test_an_experiment_that_does_not_hold_fails_the_action_and_the_probe(
    database: psycopg.Connection,
) -> None:
    with pytest.raises(pgchaos.FaultFailed, match="inconclusive"):
        actions.run_experiment("lost-commit-reply", **ME, duration=0.1, baseline=0, settle=0)
    with pytest.raises(pgchaos.FaultFailed, match="lost-commit-reply"):
        probes.faults_fired()


def test_a_disabled_daemon_fails_the_probe(disabled_client: pgchaos.Client) -> None:
    assert probes.is_enabled()
    with pytest.raises(pgchaos.Disabled, match="PGCHAOS_ENABLED"):
        probes.is_enabled(disabled_client.url)
