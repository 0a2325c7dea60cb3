import pytest
from sqlalchemy import select

from shop import services
from shop.models import Account, Order, Product, Refused, Transfer


async def values(session, column):
    return (await session.scalars(select(column))).all()


async def balances(session):
    return dict((await session.execute(select(Account.name, Account.balance))).all())


async def test_order_has_a_total(session, alice, kettle):
    order = await services.place_order(session, "order-1", alice.id, kettle.id, 2)
    assert order.total == 600


async def test_order_lowers_the_stock(session, alice, kettle):
    await services.place_order(session, "order-1", alice.id, kettle.id, 3)
    assert await values(session, Order.quantity) == [3]
    assert await values(session, Product.stock) == [7]


async def test_post_order(client, session, alice, kettle):
    body = {"key": "order-1", "account": alice.id, "product": kettle.id, "quantity": 1}
    response = await client.post("/orders", json=body)
    assert response.status_code == 201
    assert await values(session, Order.id) == [response.json()["id"]]
    assert await values(session, Product.stock) == [9]


async def test_transfer_moves_money(session, alice, bob):
    await services.transfer(session, "transfer-1", alice.id, bob.id, 100)
    assert await balances(session) == {"Alice": 900, "Bob": 600}
    assert await values(session, Transfer.amount) == [100]


async def test_post_transfer(client, session, alice, bob):
    body = {"key": "transfer-1", "source": bob.id, "target": alice.id, "amount": 50}
    response = await client.post("/transfers", json=body)
    assert response.status_code == 201
    assert await balances(session) == {"Alice": 1050, "Bob": 450}


async def test_rename_account(client, session, bob):
    response = await client.put(f"/accounts/{bob.id}/name", json={"name": "Robert"})
    assert response.status_code == 200
    assert await values(session, Account.name) == ["Robert"]
    response = await client.get(f"/accounts/{bob.id}")
    assert response.json() == {"name": "Robert", "balance": 500}


async def test_order_beyond_the_stock_is_refused(joined_session, alice, kettle):
    with pytest.raises(Refused):
        await services.place_order(joined_session, "order-1", alice.id, kettle.id, 11)
    assert await values(joined_session, Order.id) == []
    assert await values(joined_session, Product.stock) == [10]


async def test_transfer_can_empty_an_account(joined_session, alice, bob):
    await services.transfer(joined_session, "transfer-1", bob.id, alice.id, 500)
    assert await balances(joined_session) == {"Alice": 1500, "Bob": 0}
