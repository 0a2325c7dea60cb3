import pytest
from httpx import ASGITransport, AsyncClient
from sqlalchemy import NullPool, text
from sqlalchemy.ext.asyncio import create_async_engine

from shop.app import app
from shop.database import Session, database_url
from shop.models import Account, Base, Product


@pytest.fixture(scope="session")
async def engine():
    admin = create_async_engine(database_url(), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    async with admin.connect() as connection:
        await connection.execute(text("DROP DATABASE IF EXISTS shop_test WITH (FORCE)"))
        await connection.execute(text("CREATE DATABASE shop_test"))
    engine = create_async_engine(database_url().set(database="shop_test"))
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    Session.configure(bind=engine)
    yield engine
    await engine.dispose()
    async with admin.connect() as connection:
        await connection.execute(text("DROP DATABASE shop_test WITH (FORCE)"))


@pytest.fixture(autouse=True)
async def empty_tables(engine):
    yield
    async with engine.begin() as connection:
        await connection.execute(text(f"TRUNCATE {', '.join(Base.metadata.tables)}"))


@pytest.fixture
async def session():
    async with Session() as session:
        yield session


@pytest.fixture
async def joined_session(engine):
    """A session in an outer transaction that is rolled back: its commits are only savepoints."""
    async with engine.connect() as connection:
        outer = await connection.begin()
        async with Session(bind=connection, join_transaction_mode="create_savepoint") as session:
            yield session
        await outer.rollback()


@pytest.fixture
async def client():
    async with AsyncClient(transport=ASGITransport(app), base_url="http://localhost") as client:
        yield client


async def create(row):
    async with Session.begin() as session:
        session.add(row)
    return row


@pytest.fixture
async def alice():
    return await create(Account(name="Alice", balance=1000))


@pytest.fixture
async def bob():
    return await create(Account(name="Bob", balance=500))


@pytest.fixture
async def kettle():
    return await create(Product(name="Kettle", price=300, stock=10))
