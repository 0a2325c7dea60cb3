import pytest

from store import services as s

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.parametrize("n", range(1, 11))]


@pytest.fixture
def customer():
    return s.register("alice", "correct horse")


@pytest.fixture
def product():
    return s.add_product("Kettle", 300, 50)


@pytest.fixture
def order(customer, product, n):
    s.put_in_cart(customer, product, n)
    return s.check_out(customer)


def test_edit_profile(n):
    customer = s.register("alice", "correct horse")
    s.edit_profile(customer, "Alice", f"alice{n}@example.com", n > 5)
    assert s.account_page(customer)["profile"] == ("Alice", f"alice{n}@example.com")
    assert s.dashboard()["subscribed"] == (n > 5)


def test_close_account(customer, product, n):
    s.add_address(customer, "Oslo")
    s.put_in_cart(customer, product, n)
    s.close_account(customer)
    page = s.account_page(customer)
    assert (page["addresses"], page["cart"], s.dashboard()["active"]) == ({}, {}, 0)


def test_points(customer, n):
    s.award_points(customer, 7 * n)
    s.redeem_points(customer)
    assert s.account_page(customer)["wallet"] == (7 * n % 10, 7 * n // 10)


def test_choose_address(customer, n):
    for number in range(n):
        s.choose_address(s.add_address(customer, f"Town {number}"))
    assert s.account_page(customer)["addresses"] == {f"Town {i}": i == n - 1 for i in range(n)}


def test_edit_addresses(customer, n):
    s.correct_address(s.add_address(customer, "Olso"), f"Oslo {n}")
    s.remove_address(s.add_address(customer, "Bergen"))
    assert s.account_page(customer)["addresses"] == {f"Oslo {n}": False}


def test_edit_product(n):
    product = s.add_product("Kettle", 300, 50)
    s.edit_product(product, "Teapot", 10 * n, n > 5)
    assert s.product_page(product)["offer"] == ("Teapot", 10 * n, 50)
    assert s.dashboard()["listed"] == (n > 5)


def test_a_restock_replaces_the_last(product, n):
    s.order_stock(product, 100)
    s.order_stock(product, n)
    assert s.product_page(product)["due"] == n


def test_receive_stock(product, n):
    s.receive_stock(s.order_stock(product, n))
    assert s.product_page(product)["offer"] == ("Kettle", 300, 50 + n)


def test_edit_review(product, n):
    s.moderate_review(s.add_review(product, 1), n, "Thanks")
    page = s.product_page(product)
    assert (page["stars"], page["replies"]) == (n, ["Thanks"])


def test_remove_review(product, n):
    s.moderate_review(s.add_review(product, n), 0, "")
    assert s.product_page(product)["stars"] is None


def test_change_cart(customer, product, n):
    s.put_in_cart(customer, product, 20)
    s.put_in_cart(customer, product, n - 1)
    assert s.account_page(customer)["cart"] == ({"Kettle": n - 1} if n > 1 else {})


def test_check_out(customer, product, n):
    s.put_in_cart(customer, product, n)
    s.check_out(customer)
    page = s.account_page(customer)
    assert (page["cart"], page["orders"]) == ({}, [("new", 300 * n)])


def test_coupon(customer, order, n):
    s.issue_coupon("SPENT", 5, 0)
    s.issue_coupon("TEA", 25, n)
    s.apply_coupon(order, "TEA")
    assert s.account_page(customer)["orders"] == [("new", 300 * n - 25)]
    assert s.dashboard()["coupons"] == {"TEA": n - 1}


def test_note(customer, order, n):
    s.leave_note(order, f"Flat {n}")
    assert customer.order_set.get().note == f"Flat {n}"


def test_cancel(customer, order):
    s.cancel(order)
    assert s.account_page(customer)["orders"] == [("cancelled", 0)]


def test_pay(order, n):
    s.pay(order)
    assert s.dashboard()["revenue"] == 300 * n


def test_ship(product, order, n):
    s.pay(order)
    s.ship(order, f"parcel-{n}")
    assert s.product_page(product)["offer"] == ("Kettle", 300, 50 - n)


def test_refund(customer, order, n):
    s.pay(order)
    s.refund(order)
    page = s.account_page(customer)
    assert (page["wallet"], page["orders"]) == ((0, 300 * n), [("refunded", 300 * n)])


def test_escalate_ticket(customer, n):
    s.triage(s.open_ticket(customer, "It leaks"), n)
    assert s.account_page(customer)["messages"] == [("It leaks", n)]


def test_close_ticket(customer, n):
    s.triage(s.open_ticket(customer, f"Where is parcel {n}?"), 0)
    assert s.account_page(customer)["messages"] == []
