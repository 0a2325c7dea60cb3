"""Finds the user's frames in a stack, past those of the driver, the ORM and the framework."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
from types import CodeType, FrameType, FunctionType
from typing import Any, Callable, List, NamedTuple

from . import FOLDER
from .unmocked import real

MOST_FRAMES = 8
COROUTINE, GENERATOR = 0x80 | 0x100 | 0x200, 0x20

# What stands between any code and its database, a test's own assertions included.
DATABASE_LAYERS = [
    "psycopg",
    "psycopg2",
    "psycopg_pool",
    "asyncpg",
    "aiopg",
    "sqlalchemy",
    "sqlmodel",
    "databases",
    "peewee",
    "playhouse",
    "tortoise",
    "piccolo",
    "pony",
    "django",
    "flask_sqlalchemy",
    "sqlalchemy_utils",
    "factory",
    "model_bakery",
    "polyfactory",
    "asgiref",
    "anyio",
    "_pytest",
    "pluggy",
]
# unittest's fixtures run within what pytest takes for the test's call.
FIXTURE_FUNCTIONS = frozenset(
    [
        "_callSetUp",
        "_callTearDown",
        "asyncSetUp",
        "asyncTearDown",
        "doCleanups",
        "_pre_setup",
        "_post_teardown",
        "call_fixture_func",
        "pytest_runtest_makereport",
    ]
)
# What lies beyond these only launched the program, or lends its thread to a part of it.
OUTERMOST = {
    ("asyncio.events", "_run"),
    ("asgiref.sync", "thread_handler"),
    ("multiprocessing.process", "_bootstrap"),
    ("django.core.management", "execute_from_command_line"),
}
# What the decorators of contextlib and peewee call the function that they wrap.
WRAPPED = frozenset(["func", "fn"])
USER, TEST, LIBRARY, LAYER = "user", "test", "library", "layer"


class Frame(NamedTuple):
    code: CodeType
    line: int
    kind: str
    is_decorator: bool = False


Frames = List[Frame]

# Set by the pytest plugin: whether a file holds tests, fixtures or their helpers.
is_test_file: Callable[[str], bool] | None = None

# The frames that started the present task, or that await the present thread.
starter: contextvars.ContextVar[Frames] = contextvars.ContextVar("pgchaos_starter")


@functools.lru_cache(maxsize=None)
def holds_packages(folder: str) -> bool:
    """True for site-packages, and for what `pip install --target` has filled."""
    try:
        return any(name.endswith(".dist-info") for name in real.listdir(folder))
    except OSError:
        return False


@functools.lru_cache(maxsize=None)
def kind_of(file: str, module: str) -> str:
    if file.startswith(("<", FOLDER)):
        return LAYER
    file = real.abspath(file)
    if is_test_file and is_test_file(file):
        return TEST
    folders = (real.abspath(it) + os.sep for it in sys.path)
    home = max((it for it in folders if file.startswith(it)), key=len, default=None)
    if "site-packages" in file or "dist-packages" in file or (home and holds_packages(home)):
        is_layer = any(f"{module}.".startswith(f"{it}.") for it in DATABASE_LAYERS)
        return LAYER if is_layer or module.startswith("pytest") else LIBRARY
    # The standard library, and the launchers that pip writes beside the interpreter.
    own = (real.realpath(real.dirname(it)) + os.sep for it in (os.__file__, sys.executable))
    return LAYER if real.realpath(file).startswith(tuple(own)) else USER


def describe(frame: FrameType, line: int) -> Frame:
    module = str(frame.f_globals.get("__name__"))
    kind = kind_of(frame.f_code.co_filename, module)
    stands_for = decorated_by(frame) if kind == LAYER and is_test_file else None
    return stands_for or Frame(frame.f_code, line or 0, kind)


def decorated_by(frame: FrameType) -> Frame | None:
    """`@transaction.atomic` commits when its function has returned, and is not the test's doing."""
    for name in WRAPPED.intersection(frame.f_code.co_freevars):
        function = frame.f_locals.get(name)
        if type(function) is FunctionType:
            code = function.__code__
            kind = kind_of(code.co_filename, str(function.__globals__.get("__name__")))
            if kind in (USER, LIBRARY):
                return Frame(code, code.co_firstlineno, kind, is_decorator=True)
    return None


def current() -> Frames:
    """The innermost first. What runs the event loop is no caller of a task."""
    frames: Frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        frames.append(describe(frame, frame.f_lineno))
        caller = frame.f_back
        is_awaited = caller and caller.f_code.co_flags & (COROUTINE | GENERATOR)
        if frame.f_code.co_flags & COROUTINE and not is_awaited:
            break
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in OUTERMOST:
            break
        frame = caller
    if any(it.kind in (USER, TEST) for it in frames):
        return frames
    return frames + starter.get([])


def is_fixture(frames: Frames) -> bool:
    return bool(is_test_file) and any(it.code.co_name in FIXTURE_FUNCTIONS for it in frames)


def below_the_test(frames: Frames) -> tuple[Frames, Frame | None]:
    """The frames of the code under test, and the frame of the test's that called them."""
    test = next((it for it in frames if it.kind == TEST), None)
    inner = frames[: frames.index(test)] if test else frames
    running = {it.code for it in inner if not it.is_decorator}
    inner = [it for it in inner if not (it.is_decorator and it.code in running)]
    own = [it for it in inner if it.kind == USER]
    # A suite may test a package that is installed.
    if is_test_file and not own:
        own = [it for it in inner if it.kind == LIBRARY]
    return own[:MOST_FRAMES], test


def worth_passing_on() -> Frames:
    try:
        frames = current()
    except Exception:  # noqa: BLE001 (whatever a test has mocked, the task must start)
        return []
    has_caller = any(it.kind in (USER, TEST) for it in frames)
    return [it for it in frames if it.kind != LAYER][: 4 * MOST_FRAMES] if has_caller else []


def follow_tasks(base_events: Any) -> None:
    """`gather` and `wait_for` run a driver's coroutine as a task that has no frame of the user's."""
    create_task = base_events.BaseEventLoop.create_task

    @functools.wraps(create_task)
    def create_traced_task(loop: Any, *args: Any, **options: Any) -> Any:
        token = starter.set(worth_passing_on() if loop.is_running() else [])
        try:
            return create_task(loop, *args, **options)
        finally:
            starter.reset(token)

    base_events.BaseEventLoop.create_task = create_traced_task


def follow_threads(sync: Any) -> None:
    """Django's asynchronous queries run in a thread, which gets a copy of the caller's context."""
    call = sync.SyncToAsync.__call__

    @functools.wraps(call)
    async def traced_call(self: Any, /, *args: Any, **options: Any) -> Any:
        before = starter.get([])
        starter.set(worth_passing_on())
        try:
            return await call(self, *args, **options)
        finally:
            starter.set(before)

    sync.SyncToAsync.__call__ = traced_call
