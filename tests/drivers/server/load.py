"""Posts each argument as a path, whatever comes of the one before."""

import http.client
import os
import sys

for path in sys.argv[1:]:
    connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
    connection.request("POST", path)
    print(path, connection.getresponse().status)
