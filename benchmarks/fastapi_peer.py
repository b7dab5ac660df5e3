"""The FastAPI + asyncpg service that the HTTP benchmarks measure against."""

import contextlib
import os
from collections.abc import AsyncIterator
from datetime import datetime

import asyncpg
from fastapi import FastAPI
from pydantic import BaseModel


class Price(BaseModel):
    productId: str
    cents: int
    note: str


class Category(BaseModel):
    category: str


class Item(BaseModel):
    id: str
    category: str
    price: int
    notes: str
    created_at: datetime
    created_by: str


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with asyncpg.create_pool(os.environ["DATABASE_URL"]) as app.state.pool:
        yield


app = FastAPI(lifespan=_lifespan)


@app.get("/readyz")
async def ready() -> bool:
    return True


@app.post("/prices")
async def insert_price(price: Price) -> Price:
    await app.state.pool.execute(
        "INSERT INTO prices VALUES ($1, $2)", price.productId, price.model_dump_json()
    )
    return price


@app.post("/dearest", response_model=list[Item])
async def dearest(wanted: Category) -> object:
    """With a response model, FastAPI has pydantic write the JSON, which is its fastest way."""
    rows = await app.state.pool.fetch(
        "SELECT * FROM items WHERE category = $1 ORDER BY price DESC, id DESC LIMIT 50",
        wanted.category,
    )
    return [dict(row) for row in rows]
