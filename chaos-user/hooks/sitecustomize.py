"""Python imports this as it starts, since pgchaos puts the folder first on PYTHONPATH."""

import os
import sys

if sys.version_info >= (3, 8):  # noqa: UP036 (an older Python must start as it always does)
    import pgchaos_hook

    pgchaos_hook.install()

# This file hides the program's own sitecustomize, which must still run.
_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
_own = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _own)
