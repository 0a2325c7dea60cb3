from django.conf import settings

from shop.models import Account
from shop.retry import retry

if settings.SHOP_MENDED:
    from shop.mended import place_order, transfer
else:
    from shop.naive import place_order, transfer

__all__ = ["find_account", "place_order", "rename_account", "transfer"]


def rename_account(account_id: int, name: str) -> None:
    if not Account.objects.filter(pk=account_id).update(name=name):
        raise Account.DoesNotExist


@retry
def find_account(account_id: int) -> Account:
    return Account.objects.get(pk=account_id)
