"""Two turns with an agent whose session is in Postgres. Its model is the SDK's scripted one."""

import asyncio
import os

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.extensions.memory import SQLAlchemySession
from agents.testing import ScriptedModel, assistant_message, function_call

URL = "postgresql+asyncpg://" + os.environ["DATABASE_URL"].partition("://")[2]


@function_tool
def order_status(order: int) -> str:
    """Tells where an order is."""
    return f"Order {order} has shipped."


model = ScriptedModel(
    [
        [function_call("order_status", {"order": 101}, call_id="call-1")],
        [assistant_message("It has shipped.", item_id="message-1")],
        [assistant_message("You are welcome.", item_id="message-2")],
    ]
)
agent = Agent(name="Support", model=model, tools=[order_status])


async def main() -> None:
    session = SQLAlchemySession.from_url("customer-1", url=URL, create_tables=True)
    for message in ["Where is order 101?", "Thank you."]:
        result = await Runner.run(agent, message, session=session)
        print(result.final_output)
    await session.engine.dispose()


# Or the SDK would send its traces to OpenAI.
set_tracing_disabled(True)
asyncio.run(main())
