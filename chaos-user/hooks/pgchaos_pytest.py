"""The way into a pytest whose command has replaced PYTHONPATH, so that no sitecustomize of ours ran.

PYTEST_ADDOPTS names this plugin, and its folder as pytest's `pythonpath`. That needs pytest 8.4.
"""

from __future__ import annotations

import shlex
import sys
from typing import Any

from _pytest.config.findpaths import load_config_dict_from_file

import pgchaos_hook
from pgchaos_hook import suite

pgchaos_hook.install()


def pytest_addoption(pluginmanager: Any) -> None:
    # The suite's own `pythonpath`, which ours has overridden.
    file = pluginmanager.get_plugin("pytestconfig").inipath
    setting: Any = ((file and load_config_dict_from_file(file)) or {}).get("pythonpath", [])
    paths = getattr(setting, "value", setting)
    paths = shlex.split(paths) if isinstance(paths, str) else paths
    sys.path[:0] = [str(file.parent / it) for it in paths]
    suite.join(pluginmanager)
