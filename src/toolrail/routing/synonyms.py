"""English words that people and tools use for the same thing, and the kinds of written values."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from toolrail.routing.words import terms

SAME = """
add create insert
delete remove erase
update modify change edit
cancel abort
find search lookup
get fetch retrieve
calculate compute
buy purchase order
book reserve reservation
price cost fare fee
pay payment
refund reimburse
invoice bill
customer client
employee staff
company business firm
product item
stock inventory
ship delivery parcel package
message text sms
email mail
meeting appointment event calendar
task todo reminder
issue ticket bug
folder directory
file document
picture photo image
movie film cinema
music song track listen
weather forecast rain temperature
restaurant eat dining food
hotel accommodation lodging
car vehicle
taxi cab ride
flight fly airline
trip travel journey
house home apartment
doctor physician
near nearby closest nearest
average mean
probability chance odds likelihood
sum total add plus
multiply multiplication product
subtract minus difference
biggest largest maximum highest
smallest minimum lowest
speed velocity
start begin launch
stop halt terminate
"""
KINDS = {
    "currency": "dollar euro yen yuan rupee sterling peso franc usd eur gbp jpy cny inr cad aud",
    "date": "today tomorrow yesterday monday tuesday wednesday thursday friday saturday sunday "
    "january february march april june july august september october november december",
    "time": "pm noon midnight",
}
"""A word on the right suggests the one on the left, but not the other way."""

_VALUES = re.compile(
    r"[\d@:](?:(?<=\d)(?:(?P<date>\d{3}[-./]\d\d?[-./]\d|/\d\d?/\d\d)"
    r"|(?P<time>:\d\d|[apAP][mM]\b))|(?<=@)(?P<email>\w{1,63}\.\w)|(?<=:)(?P<url>//))"
)
"""The name of each group is a word that the tools which take such a value are likely to have."""


def kinds_of_values(text: str) -> list[str]:
    """Such as "date" for a text that holds "2027-03-01"."""
    return [str(value.lastgroup) for value in _VALUES.finditer(text)]


def related(term: str) -> Collection[str]:
    return _relations().get(term, ())


@cache
def _relations() -> dict[str, set[str]]:
    relations: dict[str, set[str]] = defaultdict(set)
    for meanings, words in [*((line, line) for line in SAME.splitlines()), *KINDS.items()]:
        for term in terms(words):
            relations[term] |= set(terms(meanings)) - {term}
    return relations
