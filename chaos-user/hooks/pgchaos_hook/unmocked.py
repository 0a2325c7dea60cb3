"""The library's own functions. A test may mock them, freeze the time or fake the file system."""

import json
import os
import time
import types

# Within an object, since freezegun and pyfakefs also replace what modules have imported.
real = types.SimpleNamespace(
    abspath=os.path.abspath,
    realpath=os.path.realpath,
    dirname=os.path.dirname,
    listdir=os.listdir,
    open=os.open,
    write=os.write,
    close=os.close,
    fstat=os.fstat,
    dumps=json.dumps,
    loads=json.loads,
    clock=time.clock_gettime_ns,
)
