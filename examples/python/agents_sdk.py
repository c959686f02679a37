"""A crash-safe agent of the OpenAI Agents SDK. Usage: python agents_sdk.py RUN MODEL"""

import asyncio
import sys

import shop
from agents import Agent, function_tool, set_tracing_disabled

import oncelog
from oncelog.openai_agents import DurableRunner, rules

set_tracing_disabled(True)


@rules(probe=shop.find_refund)
@function_tool
def refund(order_id: int, cents: int) -> str:
    """Pays money back for an order."""
    return str(shop.refund(order_id, cents))


async def main(run_id: str, model: str) -> None:
    billing = Agent(name="Billing", instructions="You make refunds.", model=model, tools=[refund])
    desk = Agent(name="Desk", instructions=shop.SYSTEM, model=model, handoffs=[billing])
    async with oncelog.AsyncClient() as log, log.run(run_id, take_over=True) as run:
        result = await DurableRunner(run).run(desk, shop.PROMPT)
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
