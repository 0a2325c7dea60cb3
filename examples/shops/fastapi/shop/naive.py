"""Orders and transfers that ignore the request's key: a retry after a commit repeats them."""

from sqlalchemy import update
from sqlalchemy.ext.asyncio import AsyncSession

from shop.models import Account, Order, Product, Refused, Transfer
from shop.retry import retry


@retry
async def place_order(
    session: AsyncSession, key: str, account_id: int, product_id: int, quantity: int
) -> Order:
    async with session.begin():
        product = await session.get_one(Product, product_id, with_for_update=True)
        if product.stock < quantity:
            raise Refused("out of stock")
        total = product.price * quantity
        order = Order(account_id=account_id, product_id=product_id, quantity=quantity, total=total)
        session.add(order)
        await session.flush()
        product.stock -= quantity
    return order


@retry
async def transfer(
    session: AsyncSession, key: str, source_id: int, target_id: int, amount: int
) -> Transfer:
    async with session.begin():
        funded = update(Account).where(Account.id == source_id, Account.balance >= amount)
        debit = await session.execute(funded.values(balance=Account.balance - amount))
        if not debit.rowcount:
            raise Refused("insufficient funds")
        target = update(Account).where(Account.id == target_id)
        await session.execute(target.values(balance=Account.balance + amount))
        record = Transfer(source_id=source_id, target_id=target_id, amount=amount)
        session.add(record)
    return record
