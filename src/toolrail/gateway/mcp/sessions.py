"""Session ids for the handshake revisions. Each names its caller, so any worker can check it.

A session grants nothing and holds nothing. It only keeps one client's request ids apart from
another's, so that a cancellation finds the right call.
"""

import os
from hashlib import blake2b

from toolrail.core.caller import Caller

HEADER = b"mcp-session-id"
NONCE_DIGITS = 32


def mint(caller: Caller) -> bytes:
    return _for(caller, os.urandom(NONCE_DIGITS // 2).hex().encode())


def belongs_to(session: bytes, caller: Caller) -> bool:
    return session == _for(caller, session[:NONCE_DIGITS])


def _for(caller: Caller, nonce: bytes) -> bytes:
    owner = blake2b(caller.id.encode(errors="surrogatepass"), digest_size=16, key=nonce)
    return nonce + owner.hexdigest().encode()
