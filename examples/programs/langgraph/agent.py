"""A LangGraph agent whose three nodes each POST to a service. A second run resumes its thread."""

import argparse
import operator
import os
from typing import Annotated, TypedDict

import httpx
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph

THREAD = "order-1"
STEPS = ["reserve", "charge", "ship"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--idempotency-key", action="store_true", help="send one with each call")
arguments = parser.parse_args()
service = httpx.Client(base_url="http://127.0.0.1:8099", trust_env=False)


class State(TypedDict):
    done: Annotated[list[str], operator.add]


def node(step):
    def call(state):
        headers = {"Idempotency-Key": f"{THREAD}-{step}"} if arguments.idempotency_key else {}
        service.post(f"/{step}", json={"order": THREAD}, headers=headers).raise_for_status()
        return {"done": [step]}

    return step, call


builder = StateGraph(State).add_sequence([node(step) for step in STEPS])
builder.add_edge(START, STEPS[0])

with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as checkpointer:
    checkpointer.setup()
    graph = builder.compile(checkpointer=checkpointer)
    config = {"configurable": {"thread_id": THREAD}}
    # With no input, LangGraph goes on from the thread's last checkpoint.
    start = None if checkpointer.get_tuple(config) else {"done": []}
    # "sync" is the safest mode: each checkpoint is stored before the next node starts.
    print(graph.invoke(start, config, durability="sync"))
