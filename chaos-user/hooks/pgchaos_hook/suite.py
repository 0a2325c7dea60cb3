"""A pytest plugin that needs no installing. It runs the one test that pgchaos names, or else all,
and waits for pgchaos at the start and the end of each test's call."""

from __future__ import annotations

import fnmatch
import functools
import os
import socket
from pathlib import Path
from typing import Any, Generator

from . import FOLDER, PATCHES, failures, frames, patch_imported, statuses
from .unmocked import real

SOCKET = os.path.join(FOLDER, "tests")
# See pgchaos_pytest.py.
SECOND_WAY = f"-o pythonpath={FOLDER} -p pgchaos_pytest"
TEST_FOLDERS = {"test", "tests", "testing"}
TEST_FILES = ("test_*.py", "*_test.py", "tests.py", "conftest.py", "factories.py")

# pgchaos runs cells side by side itself, and many of their tests fail on purpose.
OPTIONS: dict[str, object] = {
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "maxfail": 0,
    "usepdb": False,
    # The other styles parse each file of a traceback, which can take longer than the test.
    "tbstyle": "native",
    "stepwise": False,
    "reruns": 0,
    "xmlpath": None,
    "htmlpath": None,
    "cov_fail_under": 0,
    "cov_report": {},
}

Wrapper = Generator[None, Any, None]


def patch_pytest(config: Any) -> None:
    get_config = config.get_config

    @functools.wraps(get_config)
    def get_config_with_plugin(*args: Any, **options: Any) -> Any:
        made = get_config(*args, **options)
        join(made.pluginmanager)
        return made

    config.get_config = get_config_with_plugin
    if SECOND_WAY in os.environ.get("PYTEST_ADDOPTS", ""):
        os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(SECOND_WAY, "")


def join(plugins: Any) -> None:
    # A test may itself run pytest.
    if os.access(SOCKET, os.W_OK) and "PYTEST_CURRENT_TEST" not in os.environ:
        plugins.register(Plugin(), "pgchaos-suite")


def hook(**options: Any) -> Any:
    import pluggy

    return pluggy.HookimplMarker("pytest")(**options)


def judged(error: BaseException) -> dict[str, Any]:
    try:
        return failures.judge(error)
    except Exception as own:  # noqa: BLE001 (the test's objects can do anything when looked at)
        return {"outcome": "not-run", "error": f"{type(own).__name__}, as pgchaos read its result"}


class Plugin:
    def __init__(self) -> None:
        self.files: set[str] = set()
        self.result: dict[str, Any] = {}
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(SOCKET)
        # A suite may forbid or replace sockets.
        self.channel = os.fdopen(connection.detach(), "r+b", buffering=0)
        os.set_blocking(self.channel.fileno(), True)
        order = self.tell(event="suite-began") or {}
        self.wanted = order.get("test")
        failures.injected_states += order.get("sqlstates", [])
        PATCHES.update(dict.fromkeys(statuses.RESPONSES, ("statuses", "watch_responses")))
        patch_imported(list(statuses.RESPONSES))

    def tell(self, **fields: object) -> Any:
        self.channel.write(real.dumps(fields).encode() + b"\n")
        return real.loads(self.channel.readline() or "null")

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        for name, value in OPTIONS.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)
        frames.is_test_file = functools.partial(self.is_test_file, Path(str(config.rootdir)))
        frames.kind_of.cache_clear()
        yield

    def is_test_file(self, root: Path, file: str) -> bool:
        path = Path(file)
        if file in self.files or root not in path.parents or "site-packages" in path.parts:
            return file in self.files
        is_named = any(fnmatch.fnmatch(path.name, it) for it in TEST_FILES)
        return is_named or not TEST_FOLDERS.isdisjoint(path.relative_to(root).parts)

    @hook()
    def pytest_sessionstart(self, session: Any) -> None:
        cache = getattr(session.config, "cache", None)
        if cache:
            # Otherwise the user's next `pytest --last-failed` would run our failures.
            store = cache.set
            cache.set = lambda key, value: key.startswith("cache/") or store(key, value)

    @hook(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        file = self.wanted and Path(self.wanted.split("::")[0]).name
        is_other = file and collection_path.suffix == ".py" and collection_path.name != file
        return True if is_other and collection_path.name != "__init__.py" else None

    @hook(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Wrapper:
        self.files.update(str(item.path) for item in items)
        frames.kind_of.cache_clear()
        yield
        if self.wanted:
            items[:] = [item for item in items if item.nodeid == self.wanted][:1]

    @hook(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Wrapper:
        statuses.responses.clear()
        self.tell(event="test-began", test=item.nodeid)
        yield

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        report = (yield).get_result()
        error = call.excinfo.value if report.failed and call.excinfo else None
        if call.when == "teardown":
            # A fixture may hold the assertions that all tests share.
            if isinstance(error, AssertionError) and self.result.get("outcome") == "passed":
                self.tell(event="test-ended", test=item.nodeid, result=judged(error))
            self.result = {}
        elif self.result.get("outcome", "passed") != "passed":
            # Of a test's subtests, the first that does not pass stands for it.
            return
        elif report.skipped or hasattr(report, "wasxfail"):
            self.result = {"outcome": "skipped"}
        elif error and call.when == "setup":
            self.result = {"outcome": "not-run", "error": type(error).__name__}
        elif error:
            self.result = judged(error)
        elif call.when == "call":
            self.result = {"outcome": "passed" if report.passed else "failed"}

    @hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> Wrapper:
        self.result = self.result or {"outcome": "not-run"}
        self.tell(event="test-ended", test=item.nodeid, result=self.result)
        yield

    @hook()
    def pytest_sessionfinish(self, session: Any) -> None:
        # The command may run pytest again, for the suite that has the test.
        if self.wanted and session.exitstatus == 5:
            session.exitstatus = 0

    @hook()
    def pytest_unconfigure(self) -> None:
        self.channel.close()
