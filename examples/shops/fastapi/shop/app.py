from typing import Annotated

from asyncpg import PostgresConnectionError
from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, PositiveInt
from sqlalchemy.exc import DBAPIError, NoResultFound
from sqlalchemy.ext.asyncio import AsyncSession

from shop import services
from shop.database import get_session
from shop.models import Refused
from shop.retry import is_connection_error

app = FastAPI()
Database = Annotated[AsyncSession, Depends(get_session)]


class NewOrder(BaseModel):
    key: str
    account: int
    product: int
    quantity: PositiveInt


class NewTransfer(BaseModel):
    key: str
    source: int
    target: int
    amount: PositiveInt


class Name(BaseModel):
    name: str


@app.exception_handler(Refused)
async def refused(request: Request, error: Refused) -> JSONResponse:
    return JSONResponse({"error": str(error)}, 409)


@app.exception_handler(NoResultFound)
async def not_found(request: Request, error: NoResultFound) -> JSONResponse:
    return JSONResponse({"error": "not found"}, 404)


@app.exception_handler(DBAPIError)
@app.exception_handler(PostgresConnectionError)
@app.exception_handler(OSError)
async def unavailable(request: Request, error: Exception) -> JSONResponse:
    if not is_connection_error(error):
        raise error
    return JSONResponse({"error": "the database is unavailable"}, 503)


@app.post("/orders", status_code=201)
async def post_order(body: NewOrder, session: Database) -> dict[str, int]:
    order = await services.place_order(session, body.key, body.account, body.product, body.quantity)
    return {"id": order.id, "total": order.total}


@app.post("/transfers", status_code=201)
async def post_transfer(body: NewTransfer, session: Database) -> dict[str, int]:
    record = await services.transfer(session, body.key, body.source, body.target, body.amount)
    return {"id": record.id, "amount": record.amount}


@app.put("/accounts/{account_id}/name")
async def put_name(account_id: int, body: Name, session: Database) -> Name:
    await services.rename_account(session, account_id, body.name)
    return body


@app.get("/accounts/{account_id}")
async def get_account(account_id: int, session: Database) -> dict[str, str | int]:
    account = await services.find_account(session, account_id)
    return {"name": account.name, "balance": account.balance}
