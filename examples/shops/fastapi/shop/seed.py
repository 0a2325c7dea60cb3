"""Makes the tables, and the first accounts and products."""

import asyncio

from shop.database import Session, engine
from shop.models import Account, Base, Product


async def seed() -> None:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with Session.begin() as session:
        session.add(Account(name="Alice", balance=10000))
        session.add(Account(name="Bob", balance=5000))
        session.add(Account(name="Carol", balance=2000))
        session.add(Product(name="Kettle", price=300, stock=50))
        session.add(Product(name="Teapot", price=120, stock=20))
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(seed())
