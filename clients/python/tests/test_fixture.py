"""The fixture, in sessions that find it through the package's entry point."""

import pytest
from support import assert_connects

import pgchaos

FAILING = """
def test_fails(chaos):
    chaos.inject("refuse")
    support.assert_refused()
    assert False
"""
LATER = """
def test_later():
    support.assert_connects()
"""
IDLE = """
def test_idle(chaos):
    chaos.inject("refuse")
"""


def session(pytester: pytest.Pytester, *tests: str) -> pytest.RunResult:
    pytester.makepyfile("import support\n" + "".join(tests))
    return pytester.runpytest("-rs")


def test_it_removes_what_the_test_injected_and_only_that(
    pytester: pytest.Pytester, client: pgchaos.Client
) -> None:
    bystander = client.inject("reset", when="before-statement", sql="never sent")
    session(pytester, FAILING, LATER).assert_outcomes(failed=1, passed=1)
    assert [run.id for run in client.active()] == [bystander.id]
    client.stop(bystander)


@pytest.mark.usefixtures("client")
def test_a_fault_that_never_fired_is_an_error(pytester: pytest.Pytester) -> None:
    result = session(pytester, IDLE)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*NeverFired*"])
    assert_connects()


@pytest.mark.usefixtures("no_gate")
def test_without_the_gate_it_skips_and_says_why(pytester: pytest.Pytester) -> None:
    result = session(pytester, FAILING)
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["*PGCHAOS_ENABLED*"])
