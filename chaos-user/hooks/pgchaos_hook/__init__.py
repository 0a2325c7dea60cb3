"""Tells pgchaos which line sends each statement, and how each pytest test ends.

It changes nothing that the program sends. Every Python process of the command pays for this
module, so the rest is imported only with a driver or with pytest.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

# After each of these modules has been imported, it is handed to a function of ours.
PATCHES = {
    "psycopg": ("drivers", "patch_psycopg"),
    "psycopg2": ("drivers", "patch_psycopg2"),
    "asyncpg": ("drivers", "patch_asyncpg"),
    "asyncio.base_events": ("frames", "follow_tasks"),
    "asgiref.sync": ("frames", "follow_threads"),
    "_pytest.config": ("suite", "patch_pytest"),
}


class Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in PATCHES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (it.find_spec(name, path, target) for it in later if hasattr(it, "find_spec"))
        spec = next(filter(None, specs), None)
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module"):
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    patch(module)

            loader.exec_module = execute_and_patch
        return spec


def patch(module: ModuleType) -> None:
    own, function = PATCHES[module.__name__]
    try:
        getattr(__import__(f"{__name__}.{own}", fromlist=[function]), function)(module)
    except (AttributeError, ImportError, OSError):
        # Another version of the library, or a run that has ended: its lines stay unknown.
        return


def install() -> None:
    sys.meta_path.insert(0, Finder())
    patch_imported(list(PATCHES))


def patch_imported(names: list[str]) -> None:
    for name in names:
        if name in sys.modules:
            patch(sys.modules[name])
