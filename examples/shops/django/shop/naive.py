"""Orders and transfers that ignore the request's key: a retry after a commit repeats them."""

from django.db import transaction
from django.db.models import F

from shop.models import Account, Order, Product, Refused, Transfer
from shop.retry import retry


@retry
def place_order(key: str, account_id: int, product_id: int, quantity: int) -> Order:
    with transaction.atomic():
        total = Product.objects.get(pk=product_id).price * quantity
        order = Order(account_id=account_id, product_id=product_id, quantity=quantity, total=total)
        order.save()
        in_stock = Product.objects.filter(pk=product_id, stock__gte=quantity)
        if not in_stock.update(stock=F("stock") - quantity):
            raise Refused("out of stock")
    return order


@retry
def transfer(key: str, source_id: int, target_id: int, amount: int) -> Transfer:
    with transaction.atomic():
        funded = Account.objects.filter(pk=source_id, balance__gte=amount)
        if not funded.update(balance=F("balance") - amount):
            raise Refused("insufficient funds")
        Account.objects.filter(pk=target_id).update(balance=F("balance") + amount)
        return Transfer.objects.create(source_id=source_id, target_id=target_id, amount=amount)
