import pytest

from shop.models import Account, Product


@pytest.fixture
def alice():
    return Account.objects.create(name="Alice", balance=1000)


@pytest.fixture
def bob():
    return Account.objects.create(name="Bob", balance=500)


@pytest.fixture
def kettle():
    return Product.objects.create(name="Kettle", price=300, stock=10)
