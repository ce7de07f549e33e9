"""The support desk's tools. Each declares its effect, and the engine derives the rest."""

import asyncio
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field
from shop import Shop

from toolrail import Context, Tool, ToolError, tool
from toolrail.policies import Approval, Undo

CARRIER_SECONDS = 0.9
BANK_SECONDS = 1.2
"""The bank pays at once, but answers later than the refund tool waits."""


def desk_tools(shop: Shop, slow_orders: set[str]) -> list[Tool]:
    @tool(effect="read", title="Look up order")
    def get_order(order_id: str, ctx: Context) -> dict:
        """Look up one of the customer's orders.

        Args:
            order_id: As printed on the receipt.
        """
        found = shop.query(
            "SELECT id, sku, total, status FROM orders WHERE id = ? AND customer = ?",
            order_id,
            ctx.caller.id,
        )
        if not found:
            raise ToolError(f"There is no order {order_id}.", hint="Use list_orders to find it.")
        return found[0]

    @tool(effect="read", title="List orders")
    def list_orders(status: Literal["open", "shipped", "delivered"], ctx: Context) -> list[dict]:
        """List the customer's orders that have one status."""
        statement = "SELECT id, total FROM orders WHERE status = ? AND customer = ?"
        return shop.query(statement, status, ctx.caller.id)

    @tool(effect="read", title="Track parcel")
    async def track_parcel(order_id: str, ctx: Context) -> dict:
        """Ask the carrier where an order's parcel is."""
        ctx.progress("asking the carrier")
        await asyncio.sleep(CARRIER_SECONDS)
        return {"order": order_id, "last_seen": "depot", "days_late": 6}

    @tool(effect="read", title="Loyalty points")
    def loyalty_points(ctx: Context) -> int:
        """The customer's loyalty points."""
        # A bug, for the demo to record and a test to catch: the table is named customers.
        return shop.query("SELECT points FROM loyalty WHERE id = ?", ctx.caller.id)[0]["points"]

    @tool(
        effect="write",
        title="Refund",
        scopes={"refunds"},
        timeout=BANK_SECONDS / 2,
        policies=[Approval(when=lambda args, ctx: ctx.total("amount") + args["amount"] > 100)],
    )
    async def refund(order_id: str, amount: Annotated[Decimal, Field(gt=0)], ctx: Context) -> dict:
        """Pay an order back, whole or in part."""
        get_order(order_id, ctx)
        (receipt,) = shop.query(
            "INSERT INTO refunds (order_id, amount) VALUES (?, ?) RETURNING *",
            order_id,
            str(amount),
        )
        if order_id in slow_orders:
            await asyncio.sleep(BANK_SECONDS)
        return receipt

    def set_status(order_id: str, status: str) -> None:
        shop.query("UPDATE orders SET status = ? WHERE id = ?", status, order_id)

    @tool(
        title="Cancel order",
        policies=[Undo(lambda args, value: set_status(args["order_id"], "open"))],
    )
    def cancel_order(order_id: str, ctx: Context) -> dict:
        """Cancel an order that has not been shipped."""
        if get_order(order_id, ctx)["status"] != "open":
            raise ToolError(f"Order {order_id} is no longer open.")
        set_status(order_id, "cancelled")
        return {"cancelled": order_id}

    def add_stock(sku: str, count: int) -> list[dict]:
        statement = (
            "UPDATE stock SET available = available + ? WHERE sku = ? AND available + ? >= 0 "
            "RETURNING name"
        )
        return shop.query(statement, count, sku, count)

    @tool(title="Reserve item", policies=[Undo(lambda args, value: add_stock(args["sku"], 1))])
    def reserve_item(sku: str) -> dict:
        """Set one item aside for the customer."""
        if not (reserved := add_stock(sku, -1)):
            raise ToolError(f"{sku} is out of stock.")
        return reserved[0]

    return [
        get_order,
        list_orders,
        track_parcel,
        loyalty_points,
        refund,
        cancel_order,
        reserve_item,
    ]
