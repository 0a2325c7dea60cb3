"""Sends each of a few requests once to the shop on PORT, and prints the answers."""

import json
import os
from contextlib import closing
from http.client import HTTPConnection, HTTPException

REQUESTS = [
    ("POST", "/orders", {"key": "order-1", "account": 1, "product": 1, "quantity": 1}),
    ("POST", "/orders", {"key": "order-2", "account": 2, "product": 2, "quantity": 2}),
    ("POST", "/orders", {"key": "order-3", "account": 3, "product": 1, "quantity": 4}),
    ("POST", "/transfers", {"key": "transfer-1", "source": 1, "target": 2, "amount": 100}),
    ("POST", "/transfers", {"key": "transfer-2", "source": 2, "target": 3, "amount": 250}),
    ("POST", "/transfers", {"key": "transfer-3", "source": 3, "target": 1, "amount": 700}),
    ("PUT", "/accounts/2/name", {"name": "Robert"}),
    ("GET", "/accounts/1", None),
]


def send(method: str, path: str, body: object) -> str:
    content = None if body is None else json.dumps(body)
    with closing(HTTPConnection("127.0.0.1", int(os.environ["PORT"]), timeout=30)) as connection:
        try:
            connection.request(method, path, content, {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read().decode()
        except (OSError, HTTPException) as error:
            return f"no answer: {error}"
    return f"{response.status} {text if response.status < 500 else response.reason}"


if __name__ == "__main__":
    for method, path, body in REQUESTS:
        print(method, path, send(method, path, body), flush=True)
