"""Orders and transfers that are safe to retry.

Each stores its request's key first, under a unique constraint and in the same transaction as its
effects. A retry finds that row, or waits at the constraint for an attempt that is still committing.
"""

from django.db import transaction
from django.db.models import F

from shop.models import Account, Order, Product, Refused, Transfer
from shop.retry import retry


@retry
def place_order(key: str, account_id: int, product_id: int, quantity: int) -> Order:
    with transaction.atomic():
        total = Product.objects.get(pk=product_id).price * quantity
        order, is_new = Order.objects.get_or_create(
            request_key=key,
            defaults={
                "account_id": account_id,
                "product_id": product_id,
                "quantity": quantity,
                "total": total,
            },
        )
        if is_new:
            in_stock = Product.objects.filter(pk=product_id, stock__gte=quantity)
            if not in_stock.update(stock=F("stock") - quantity):
                raise Refused("out of stock")
    return order


@retry
def transfer(key: str, source_id: int, target_id: int, amount: int) -> Transfer:
    with transaction.atomic():
        record, is_new = Transfer.objects.get_or_create(
            request_key=key,
            defaults={"source_id": source_id, "target_id": target_id, "amount": amount},
        )
        if is_new:
            funded = Account.objects.filter(pk=source_id, balance__gte=amount)
            if not funded.update(balance=F("balance") - amount):
                raise Refused("insufficient funds")
            Account.objects.filter(pk=target_id).update(balance=F("balance") + amount)
    return record
