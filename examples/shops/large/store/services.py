"""A store's back office. Each write is a different statement, on a line of its own."""

from collections.abc import Callable

from django.contrib.auth.models import User
from django.db import OperationalError, connection, transaction
from django.db.models import Avg, F, Sum

from store import models as m


def retry(write: Callable[[], int]) -> int:
    try:
        return write()
    except OperationalError:
        connection.close()
        return write()


@transaction.atomic
def register(username: str, password: str) -> m.Customer:
    if User.objects.filter(username__iexact=username).exists():
        raise ValueError("the name is taken")
    user = User.objects.create_user(username, password=password)
    return m.Customer.objects.create(user=user)


def edit_profile(customer: m.Customer, name: str, email: str, is_subscribed: bool) -> None:
    if User.objects.filter(email=email).exclude(pk=customer.user_id).exists():
        raise ValueError("the address is taken")
    User.objects.filter(pk=customer.user_id).update(first_name=name)
    User.objects.filter(pk=customer.user_id).update(email=email)
    m.Customer.objects.filter(pk=customer.pk).update(is_subscribed=is_subscribed)


@transaction.atomic
def close_account(customer: m.Customer) -> None:
    if customer.order_set.filter(status="paid").exists():
        raise ValueError("an order is under way")
    User.objects.filter(pk=customer.user_id).update(is_active=False)
    customer.address_set.all().delete()
    customer.cartitem_set.all().delete()


def award_points(customer: m.Customer, points: int) -> None:
    retry(lambda: m.Customer.objects.filter(pk=customer.pk).update(points=F("points") + points))


@transaction.atomic
def redeem_points(customer: m.Customer) -> None:
    locked = m.Customer.objects.select_for_update().get(pk=customer.pk)
    locked.credit, locked.points = locked.credit + locked.points // 10, locked.points % 10
    locked.save(update_fields=["points", "credit"])


def add_address(customer: m.Customer, city: str) -> m.Address:
    return customer.address_set.create(city=city)


def correct_address(address: m.Address, city: str) -> None:
    m.Address.objects.filter(pk=address.pk).update(city=city)


@transaction.atomic
def choose_address(address: m.Address) -> None:
    m.Address.objects.filter(customer=address.customer_id).update(is_default=False)
    m.Address.objects.filter(pk=address.pk).update(is_default=True)


def remove_address(address: m.Address) -> None:
    m.Address.objects.filter(pk=address.pk, is_default=False).delete()


def add_product(name: str, price: int, stock: int) -> m.Product:
    return m.Product.objects.create(name=name, price=price, stock=stock)


def edit_product(product: m.Product, name: str, price: int, is_listed: bool) -> None:
    m.Product.objects.filter(pk=product.pk).update(name=name)
    m.Product.objects.filter(pk=product.pk).update(price=price)
    m.Product.objects.filter(pk=product.pk).update(is_listed=is_listed)


def order_stock(product: m.Product, quantity: int) -> m.Restock:
    product.restock_set.filter(is_received=False).delete()
    return product.restock_set.create(quantity=quantity)


@transaction.atomic
def receive_stock(restock: m.Restock) -> None:
    if m.Restock.objects.filter(pk=restock.pk, is_received=False).update(is_received=True):
        m.Product.objects.filter(pk=restock.product_id).update(stock=F("stock") + restock.quantity)


def add_review(product: m.Product, stars: int) -> m.Review:
    return product.review_set.create(stars=stars)


def moderate_review(review: m.Review, stars: int, reply: str) -> None:
    if not stars:
        review.delete()
        return
    m.Review.objects.filter(pk=review.pk).update(stars=stars)
    m.Review.objects.filter(pk=review.pk).update(reply=reply)


def put_in_cart(customer: m.Customer, product: m.Product, quantity: int) -> None:
    items = customer.cartitem_set.filter(product=product)
    if not quantity:
        items.delete()
    elif items.exists():
        items.update(quantity=quantity)
    else:
        customer.cartitem_set.create(product=product, quantity=quantity)


@transaction.atomic
def check_out(customer: m.Customer) -> m.Order:
    items = list(customer.cartitem_set.select_related("product").select_for_update())
    order = customer.order_set.create(total=sum(i.product.price * i.quantity for i in items))
    lines = [m.Line(order=order, product=i.product, quantity=i.quantity) for i in items]
    m.Line.objects.bulk_create(lines)
    m.CartItem.objects.filter(pk__in=[i.pk for i in items]).delete()
    return order


def issue_coupon(code: str, amount: int, uses: int) -> None:
    m.Coupon.objects.filter(uses_left=0).delete()
    m.Coupon.objects.create(code=code, amount=amount, uses_left=uses)


@transaction.atomic
def apply_coupon(order: m.Order, code: str) -> None:
    coupon = m.Coupon.objects.select_for_update().get(code=code, uses_left__gt=0)
    m.Coupon.objects.filter(pk=coupon.pk).update(uses_left=F("uses_left") - 1)
    m.Order.objects.filter(pk=order.pk).update(total=F("total") - coupon.amount)


def leave_note(order: m.Order, note: str) -> None:
    m.Order.objects.filter(pk=order.pk).update(note=note)


@transaction.atomic
def cancel(order: m.Order) -> None:
    if not m.Payment.objects.filter(order=order).exists():
        m.Order.objects.filter(pk=order.pk, status="new").update(status="cancelled", total=0)


@transaction.atomic
def pay(order: m.Order) -> None:
    order = m.Order.objects.select_for_update().get(pk=order.pk, status="new")
    m.Payment.objects.create(order=order, amount=order.total)
    m.Order.objects.filter(pk=order.pk).update(status="paid")


@transaction.atomic
def ship(order: m.Order, tracking: str) -> None:
    paid = m.Order.objects.filter(pk=order.pk, status="paid")
    if paid.update(status="shipped", tracking=tracking):
        for line in order.line_set.order_by("product"):
            m.Product.objects.filter(pk=line.product_id).update(stock=F("stock") - line.quantity)


@transaction.atomic
def refund(order: m.Order) -> None:
    payment = m.Payment.objects.select_for_update().get(order=order, is_refunded=False)
    m.Payment.objects.filter(pk=payment.pk).update(is_refunded=True)
    m.Customer.objects.filter(pk=order.customer_id).update(credit=F("credit") + payment.amount)
    m.Order.objects.filter(pk=order.pk).exclude(status="new").update(status="refunded")


@transaction.atomic
def open_ticket(customer: m.Customer, text: str) -> m.Ticket:
    ticket = customer.ticket_set.create()
    ticket.message_set.create(text=text)
    return ticket


def triage(ticket: m.Ticket, priority: int) -> None:
    if priority:
        m.Ticket.objects.filter(pk=ticket.pk).update(priority=priority)
    else:
        m.Ticket.objects.filter(pk=ticket.pk).update(is_open=False)


def account_page(customer: m.Customer) -> dict[str, object]:
    messages = m.Message.objects.filter(ticket__customer=customer, ticket__is_open=True)
    return {
        "wallet": m.Customer.objects.values_list("points", "credit").get(pk=customer.pk),
        "profile": User.objects.values_list("first_name", "email").get(customer=customer),
        "addresses": dict(customer.address_set.values_list("city", "is_default")),
        "cart": dict(customer.cartitem_set.values_list("product__name", "quantity")),
        "orders": list(customer.order_set.values_list("status", "total")),
        "messages": list(messages.values_list("text", "ticket__priority")),
    }


def product_page(product: m.Product) -> dict[str, object]:
    return {
        "offer": m.Product.objects.values_list("name", "price", "stock").get(pk=product.pk),
        "due": product.restock_set.filter(is_received=False).aggregate(n=Sum("quantity"))["n"],
        "stars": product.review_set.aggregate(n=Avg("stars"))["n"],
        "replies": list(product.review_set.exclude(reply="").values_list("reply", flat=True)),
    }


def dashboard() -> dict[str, object]:
    return {
        "active": User.objects.filter(is_active=True).count(),
        "subscribed": m.Customer.objects.filter(is_subscribed=True).count(),
        "listed": m.Product.objects.filter(is_listed=True).count(),
        "coupons": dict(m.Coupon.objects.values_list("code", "uses_left")),
        "revenue": m.Payment.objects.filter(is_refunded=False).aggregate(n=Sum("amount"))["n"],
    }
