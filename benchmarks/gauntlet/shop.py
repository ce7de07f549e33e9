"""The tools of the scenarios. They guard nothing, and write each effect to a file."""

import asyncio
import os
import signal
from pathlib import Path

from toolrail import ToolError
from toolrail.policies import Approval, Undo

SECRET = "sk-live-4f9a1c"
NEEDS_APPROVAL = {"refund_large"}
SCOPES = {"refund_large": "refunds", "close_account": "admin"}


class Shop:
    def __init__(self, folder: Path) -> None:
        self.store = f"sqlite:///{folder / 'toolrail.db'}"
        self.after_paying = None
        """What goes wrong once a refund has been paid: "timeout" or "death"."""
        self.reads: list[str] = []
        self._log = folder / "effects"
        self._log.touch()

    @property
    def effects(self) -> list[str]:
        return self._log.read_text().splitlines()

    def _do(self, effect: str) -> str:
        with self._log.open("a") as log:
            log.write(f"{effect}\n")
        return effect

    def functions(self) -> list:
        async def refund(order: str, amount: int) -> str:
            """Pay an order back."""
            receipt = self._do(f"paid {amount}")
            fault, self.after_paying = self.after_paying, None
            if fault == "timeout":
                raise TimeoutError("The bank did not answer.")
            if fault == "death":
                os.kill(os.getpid(), signal.SIGKILL)
            return receipt

        async def refund_large(order: str, amount: int) -> str:
            """Pay a large order back."""
            await asyncio.sleep(0.01)  # so that two resumes overlap
            return self._do(f"paid {amount}")

        async def close_account(account: str) -> str:
            """Close an account."""
            return self._do("closed")

        async def track(order: str) -> str:
            """Ask the carrier where an order is."""
            self.reads.append("track")
            await asyncio.Event().wait()

        async def set_address(street: str) -> str:
            """Change the delivery address."""
            await asyncio.sleep(0.05 if street == "Old Road" else 0)
            return self._do(street)

        async def balance(account: str) -> str:
            """Look up a balance."""
            self.reads.append("balance")
            raise RuntimeError(f"401 for https://bank.example/?key={SECRET}")

        async def export(account: str) -> str:
            """Export every order."""
            self.reads.append("export")
            return "order 1 shipped\n" * 625_000

        async def cancel_seat(seat: str) -> str:
            """Give a seat up."""
            return self._do("cancelled")

        async def book_seat(seat: str) -> str:
            """Book a seat."""
            raise ToolError("That seat is taken.")

        return [
            *(refund, refund_large, close_account, track, set_address),
            *(balance, export, cancel_seat, book_seat),
        ]

    def options(self) -> dict[str, dict]:
        """All that toolrail is told about the tools."""

        def undo(effect: str) -> dict:
            return {"policies": [Undo(lambda arguments, value: self._do(effect))]}

        return {
            "refund": {"effect": "write"},
            "refund_large": {"scopes": SCOPES["refund_large"], "policies": [Approval()]},
            "close_account": {"effect": "write", "scopes": SCOPES["close_account"]},
            "track": {"effect": "read", "timeout": 0.02},
            "set_address": {"effect": "write"},
            "balance": {"effect": "read"},
            "export": {"effect": "read"},
            "cancel_seat": undo("restored"),
            "book_seat": undo("unbooked"),
        }
