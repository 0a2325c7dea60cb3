import os

from sqlalchemy.ext.asyncio import AsyncSession

from shop.models import Account
from shop.retry import retry

if os.environ.get("SHOP_MENDED") == "1":
    from shop.mended import place_order, transfer
else:
    from shop.naive import place_order, transfer

__all__ = ["find_account", "place_order", "rename_account", "transfer"]


async def rename_account(session: AsyncSession, account_id: int, name: str) -> None:
    async with session.begin():
        account = await session.get_one(Account, account_id)
        account.name = name


@retry
async def find_account(session: AsyncSession, account_id: int) -> Account:
    async with session.begin():
        return await session.get_one(Account, account_id)
