"""Orders and transfers that are safe to retry.

Each stores its request's key first, under a unique constraint and in the same transaction as its
effects. A retry finds that row, or waits at the constraint for an attempt that is still committing.
"""

from typing import TypeVar

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from shop.models import Account, Order, Product, Refused, Transfer
from shop.retry import retry

Row = TypeVar("Row", Order, Transfer)


async def store_once(
    session: AsyncSession, model: type[Row], key: str, **values: int
) -> tuple[Row, bool]:
    """Returns the row of this request, and whether it is new."""
    statement = insert(model).values(request_key=key, **values)
    statement = statement.on_conflict_do_nothing(index_elements=["request_key"])
    if row := await session.scalar(statement.returning(model)):
        return row, True
    return (await session.scalars(select(model).filter_by(request_key=key))).one(), False


@retry
async def place_order(
    session: AsyncSession, key: str, account_id: int, product_id: int, quantity: int
) -> Order:
    async with session.begin():
        product = await session.get_one(Product, product_id, with_for_update=True)
        order, is_new = await store_once(
            session,
            Order,
            key,
            account_id=account_id,
            product_id=product_id,
            quantity=quantity,
            total=product.price * quantity,
        )
        if is_new:
            if product.stock < quantity:
                raise Refused("out of stock")
            product.stock -= quantity
    return order


@retry
async def transfer(
    session: AsyncSession, key: str, source_id: int, target_id: int, amount: int
) -> Transfer:
    async with session.begin():
        record, is_new = await store_once(
            session, Transfer, key, source_id=source_id, target_id=target_id, amount=amount
        )
        if is_new:
            funded = update(Account).where(Account.id == source_id, Account.balance >= amount)
            debit = await session.execute(funded.values(balance=Account.balance - amount))
            if not debit.rowcount:
                raise Refused("insufficient funds")
            target = update(Account).where(Account.id == target_id)
            await session.execute(target.values(balance=Account.balance + amount))
    return record
