import pytest

from shop import services
from shop.models import Account, Order, Product, Refused, Transfer

JSON = "application/json"


def balances():
    return dict(Account.objects.values_list("name", "balance"))


@pytest.mark.django_db(transaction=True)
def test_order_has_a_total(alice, kettle):
    order = services.place_order("order-1", alice.pk, kettle.pk, 2)
    assert order.total == 600


@pytest.mark.django_db(transaction=True)
def test_order_lowers_the_stock(alice, kettle):
    services.place_order("order-1", alice.pk, kettle.pk, 3)
    assert Order.objects.count() == 1
    assert Product.objects.get().stock == 7


@pytest.mark.django_db(transaction=True)
def test_post_order(client, alice, kettle):
    body = {"key": "order-1", "account": alice.pk, "product": kettle.pk, "quantity": 1}
    response = client.post("/orders", body, JSON)
    assert response.status_code == 201
    assert [order.pk for order in Order.objects.all()] == [response.json()["id"]]
    assert Product.objects.get().stock == 9


@pytest.mark.django_db(transaction=True)
def test_transfer_moves_money(alice, bob):
    services.transfer("transfer-1", alice.pk, bob.pk, 100)
    assert balances() == {"Alice": 900, "Bob": 600}
    assert Transfer.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_post_transfer(client, alice, bob):
    body = {"key": "transfer-1", "source": bob.pk, "target": alice.pk, "amount": 50}
    assert client.post("/transfers", body, JSON).status_code == 201
    assert balances() == {"Alice": 1050, "Bob": 450}


@pytest.mark.django_db(transaction=True)
def test_rename_account(client, bob):
    assert client.put(f"/accounts/{bob.pk}/name", {"name": "Robert"}, JSON).status_code == 200
    assert Account.objects.get().name == "Robert"
    assert client.get(f"/accounts/{bob.pk}").json() == {"name": "Robert", "balance": 500}


def test_order_beyond_the_stock_is_refused(db, alice, kettle):
    with pytest.raises(Refused):
        services.place_order("order-1", alice.pk, kettle.pk, 11)
    assert not Order.objects.exists()
    assert Product.objects.get().stock == 10


def test_transfer_can_empty_an_account(db, alice, bob):
    services.transfer("transfer-1", bob.pk, alice.pk, 500)
    assert balances() == {"Alice": 1500, "Bob": 0}
