"""Posts bodies of these sizes with urllib, and prints each status and error message."""

import json
import sys
import urllib.error
import urllib.request

url, *sizes = sys.argv[1:]
for size in sizes:
    try:
        with urllib.request.urlopen(url, b"x" * int(size)) as response:
            print(response.status, "served")
    except urllib.error.HTTPError as error:
        print(error.status, json.load(error)["error"]["message"])
