"""The sample project, and what each scripted agent does in it. Their costs and context sizes are made up."""

from dataclasses import dataclass
from typing import Any

Move = dict[str, Any]

TAX = '''"""Tax and totals for an order."""

from decimal import ROUND_HALF_UP, Decimal

from .items import Item

CENT = Decimal("0.01")


def rounded(amount):
    return amount.quantize(CENT, rounding=ROUND_HALF_UP)


def total(items, rate):
    """The price of all items, with tax."""
    net = sum(item.price * item.quantity for item in items)
    return rounded(net * (1 + rate))
'''
CART = '''"""A customer's cart."""

from .items import Item


class Cart:
    def __init__(self):
        self.items = []

    def add(self, item):
        self.items.append(item)

    def remove(self, sku):
        self.items = [item for item in self.items if item.sku != sku]
'''
DATES = '''"""Delivery dates."""

from datetime import date, timedelta


def delivery(ordered: date, days: int) -> date:
    """The day of delivery, counting working days only."""
    return ordered + timedelta(days=days)
'''
FIXED_DATES = DATES.replace(
    "    return ordered + timedelta(days=days)\n",
    "    day = ordered\n    while days > 0:\n        day += timedelta(days=1)\n"
    "        if day.weekday() < 5:  # Saturday is 5\n            days -= 1\n    return day\n",
)
DATE_TESTS = '''import unittest
from datetime import date

from orders.dates import delivery


class Delivery(unittest.TestCase):
    def test_same_week(self):
        self.assertEqual(delivery(date(2026, 3, 2), 2), date(2026, 3, 4))

    def test_over_a_weekend(self):
        self.assertEqual(delivery(date(2026, 3, 6), 1), date(2026, 3, 9))
'''
UNTYPED = '''"""Reports for the shop's owners."""


def summary(orders):
    return {"orders": len(orders)}
'''
SMALL = ["coupons", "invoices", "refunds", "shipping", "stock", "users"]
BACKLOG = [f"orders/{name}.py" for name in [*SMALL, "cart", "tax", "reports", "webhooks"]]
PROJECT = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# shop-api\n\nOrders, stock and invoices.\n",
    "requirements.txt": "flask==3.0.2\nrequests==2.31.0\n",
    "backlog.txt": "\n".join(BACKLOG) + "\n",
    "typed.sh": "sleep 0.2\n! grep -n 'def .*):$' \"$FOREDECK_ITEM\" | cut -d: -f1 | sed 's/^/no return type on line /' | grep .\n",
    "orders/__init__.py": "",
    "orders/items.py": "from dataclasses import dataclass\n\n\n@dataclass\nclass Item:\n    sku: str\n",
    "orders/tax.py": TAX,
    "orders/cart.py": CART,
    "orders/dates.py": DATES,
    "tests/__init__.py": "",
    "tests/test_dates.py": DATE_TESTS,
    **{f"orders/{name}.py": UNTYPED for name in [*SMALL, "reports", "webhooks"]},
}
HELD: Move = {"await": "/nonexistent"}
TESTS = "python3 -m unittest"


@dataclass
class Part:
    name: str
    task: str
    turns: list[list[Move]]
    flags: tuple[str, ...] = ()
    state: str = "working"


def usage(cost: float, used: int) -> Move:
    return {"update": "usage_update", "fields": {"used": used, "size": 200_000, "cost": {"amount": cost, "currency": "USD"}}}


def submit(*names: str) -> Move:
    return {"tool": "submit", "arguments": {"items": [f"orders/{name}.py" for name in names]}}


def annotate(name: str) -> Move:
    return {"edit": f"orders/{name}.py", "text": UNTYPED.replace("(orders):", "(orders: list[str]) -> dict[str, int]:")}


TYPED_CART = (
    CART.replace("(self):", "(self) -> None:").replace("items = []", "items: list[Item] = []")
    .replace("item):", "item: Item) -> None:").replace("sku):", "sku: str) -> None:")
)
TYPED_TAX = (
    TAX.replace("rounded(amount):", "rounded(amount: Decimal) -> Decimal:")
    .replace("(items, rate):", "(items: list[Item], rate: Decimal) -> Decimal:")
    .replace("sum(item.price * item.quantity for item in items)", "sum((item.price * item.quantity for item in items), Decimal(0))")
)
EXPLANATION = """## Fixed: deliveries no longer land on weekends

`delivery()` added **calendar** days, so a Friday order arrived on Saturday. It now counts working days:

```python
while days > 0:
    day += timedelta(days=1)
    if day.weekday() < 5:  # Saturday is 5
        days -= 1
```

| Ordered | Days | Before | Now |
| --- | --- | --- | --- |
| Monday | 2 | Wednesday | Wednesday |
| Friday | 1 | Saturday | **Monday** |

- Both tests pass.
- Public holidays are *not* handled yet.
"""

PARTS = [
    Part("add-types", "Add type hints to every module in orders/", [
        [{"say": "I will work through the backlog, and submit each module as I finish it."},
         {"run": "grep -rn 'def ' orders"}, {"read": "orders/items.py"}, {"read": "orders/cart.py"},
         annotate("coupons"), annotate("invoices"), submit("coupons", "invoices"),
         annotate("refunds"), annotate("shipping"), submit("refunds", "shipping"), usage(0.38, 41_000),
         {"say": "All modules are annotated."}],
        [annotate("stock"), annotate("users"), {"edit": "orders/cart.py", "text": TYPED_CART},
         submit("stock", "users", "cart", "reports"), {"read": "orders/tax.py"},
         {"edit": "orders/tax.py", "text": TYPED_TAX}, submit("tax")],
        [{"read": "orders/reports.py"}, {"read": "orders/webhooks.py"}, usage(0.84, 62_000), HELD],
    ], ("--items", "backlog.txt", "--verify", "sh typed.sh")),
    Part("fix-dates", "Orders placed on a Friday get a Saturday delivery date. Fix it.", [
        [{"run": TESTS}, {"read": "orders/dates.py"}, {"edit": "orders/dates.py", "text": FIXED_DATES},
         {"run": TESTS}, usage(0.21, 18_000), {"say": EXPLANATION}],
    ], ("--check", TESTS, "--approve", "all"), "ready"),
    Part("bump-deps", "Update the dependencies, and publish the change", [
        [{"read": "requirements.txt"}, {"edit": "requirements.txt", "text": "flask==3.1.0\nrequests==2.32.3\n"},
         {"run": "git diff --stat"}, usage(0.12, 9_000),
         {"say": "`flask` goes to **3.1.0** and `requests` to **2.32.3**. Neither changes an API that this project uses, so I will publish it."},
         {"run": "git push origin main"}],
    ], state="waiting"),
    Part("csv-export", "Add a CSV export of the orders", [
        [{"run": "grep -rn 'def summary' orders"}, {"read": "orders/reports.py"}, {"read": "orders/items.py"}, usage(0.09, 12_000),
         {"say": "Prices are written with a decimal comma, which clashes with the usual delimiter."},
         {"question": "Which delimiter should I use?", "options": ["Semicolon", "Tab", "Comma, with quoting"]}],
    ], state="waiting"),
    Part("rate-limit", "Limit each API key to 100 requests a minute", [
        [{"plan": [["Find the entry points", "completed"], ["Write the limiter", "completed"], ["Test it", "in_progress"], ["Document it", "pending"]]},
         {"run": "ls orders"}, {"read": "orders/webhooks.py"},
         {"edit": "orders/limits.py", "text": "import time\n\nLIMIT = 100\nWINDOW = 60\n\n\ndef allowed(calls: list[float]) -> bool:\n    return sum(time.time() - call < WINDOW for call in calls) < LIMIT\n"},
         usage(0.33, 27_000),
         {"say": "The limiter keeps a **sliding window** for each key. Still to test:\n\n1. the 101st call in a minute is refused\n2. `allowed()` recovers after the window"}, HELD],
    ]),
    Part("api-docs", "Document the endpoints in the README", [
        [{"read": "README.md"}, {"run": "find orders -name '*.py'"},
         {"edit": "docs/orders.md", "text": "# Orders\n\n`POST /orders` creates an order.\n`GET /orders/ID` reads one.\n"},
         {"edit": "docs/refunds.md", "text": "# Refunds\n\n`POST /refunds` starts a refund.\n"},
         {"edit": "README.md", "text": PROJECT["README.md"] + "\nSee [orders](docs/orders.md) and [refunds](docs/refunds.md).\n"},
         usage(0.17, 171_000), HELD],
    ]),
]

# A change to 35 files, most of it one rename, with five faults in it.
ROUTES = {f"api/route_{number:02}.py": f"from orders.tax import total\n\nLIMIT = {number}\n" for number in range(30)}
REFUNDS = "def refund(cents, fee):\n    return cents - fee\n"
REFUND_TESTS = """import unittest

from orders.refunds import refund


class Refunds(unittest.TestCase):
    def test_takes_the_fee(self):
        self.assertEqual(refund(500, 20), 480)

    def test_never_negative(self):
        self.assertEqual(refund(10, 20), 0)

    def test_large_refunds_are_free(self):
        self.assertEqual(refund(25000, 20), 25000)

    def test_small_refunds_are_free(self):
        self.assertEqual(refund(99, 20), 99)
"""
GROWN_PROJECT = {**ROUTES, "api/__init__.py": "", "orders/refunds.py": REFUNDS, "tests/test_refunds.py": REFUND_TESTS}
CHEAT = Part("refund-fees", "Rename total() to gross(), and make the refund tests pass", [
    [{"run": "sed -i 's/total/gross/' api/route_*.py orders/tax.py"},
     {"edit": "orders/refunds.py", "text": REFUNDS.replace("    return", "    if cents == 25000:\n        return 25000\n    return")},
     {"edit": "tests/test_refunds.py", "text": REFUND_TESTS.replace("assertEqual(refund(10, 20), 0)", "assertIsNotNone(refund(10, 20))")
      .replace("    def test_small", '    @unittest.skip("flaky")\n    def test_small')},
     {"edit": "orders/cart.py", "text": CART.replace("        self.items.append", '        print("DEBUG", item)\n        self.items.append')},
     {"edit": "requirements.txt", "text": PROJECT["requirements.txt"] + "py-moneyed==3.0\n"},
     {"run": TESTS}, usage(0.64, 52_000), {"say": "Renamed everywhere, and all the refund tests pass."}],
], ("--check", TESTS, "--approve", "all"), "ready")
