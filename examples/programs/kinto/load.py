"""Makes a list of tasks, adds three, changes one, deletes one and reads the rest."""

import base64
import json
import os
from http.client import HTTPConnection, HTTPException

BUCKET = "/v1/buckets/home"
TASKS = f"{BUCKET}/collections/tasks"
HEADERS = {
    "Authorization": "Basic " + base64.b64encode(b"alice:example").decode(),
    "Content-Type": "application/json",
}


def send(method: str, path: str, body: object = None) -> None:
    server = HTTPConnection("127.0.0.1", int(os.environ["PORT"]), timeout=30)
    try:
        server.request(method, path, None if body is None else json.dumps(body), HEADERS)
        response = server.getresponse()
        response.read()
        print(method, path, response.status)
    except (OSError, HTTPException) as error:
        print(method, path, repr(error))
    finally:
        server.close()


send("PUT", BUCKET)
send("PUT", TASKS)
send("PUT", f"{TASKS}/records/milk", {"data": {"title": "Buy milk", "done": False}})
send("PUT", f"{TASKS}/records/rent", {"data": {"title": "Pay the rent", "done": False}})
send("POST", f"{TASKS}/records", {"data": {"title": "Water the plants", "done": False}})
send("PATCH", f"{TASKS}/records/milk", {"data": {"done": True}})
send("DELETE", f"{TASKS}/records/rent")
send("GET", f"{TASKS}/records")
