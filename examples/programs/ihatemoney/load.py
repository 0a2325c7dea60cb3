"""Adds a member and two bills, corrects one bill, deletes another and reads the members."""

import base64
import json
import os
from http.client import HTTPConnection, HTTPException

PROJECT = "/api/projects/flat"
SHARED = {"date": "2026-01-15", "payer": 1, "payed_for": [1, 2]}
HEADERS = {
    "Authorization": "Basic " + base64.b64encode(b"flat:example").decode(),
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


send("POST", f"{PROJECT}/members", {"name": "Carol"})
send("POST", f"{PROJECT}/bills", {**SHARED, "what": "Groceries", "amount": 42})
send("POST", f"{PROJECT}/bills", {**SHARED, "what": "Internet", "amount": 30})
send("PUT", f"{PROJECT}/bills/1", {**SHARED, "what": "Rent", "amount": 950})
send("DELETE", f"{PROJECT}/bills/2")
send("GET", f"{PROJECT}/members")
