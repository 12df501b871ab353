"""A client's side of SCRAM-SHA-256, and the request that gives a user a password."""

import hashlib
import hmac
from base64 import b64decode, b64encode

from .brokers import Connection
from .protocol import Message
from .requests import Request

PASSWORD = b"password"
SHA_256, SHA_512 = 1, 2
HANDSHAKE = Request("SaslHandshake", Mechanism="SCRAM-SHA-256")


def credential(user: str, mechanism: int = SHA_256, iterations: int = 4096) -> Message:
    digest = "sha512" if mechanism == SHA_512 else "sha256"
    return {
        "Name": user,
        "Mechanism": mechanism,
        "Iterations": iterations,
        "Salt": b"salt",
        "SaltedPassword": hashlib.pbkdf2_hmac(digest, PASSWORD, b"salt", iterations),
    }


def enrol(*credentials: Message) -> Request:
    return Request("AlterUserScramCredentials", Upsertions=credentials)


def opening(user: str) -> bytes:
    return b"n,,n=%b,r=nonce" % user.encode()


def proof(user: str, challenge: bytes, password: bytes = PASSWORD) -> tuple[bytes, bytes]:
    """The answer to a challenge, and what the broker must then say."""
    nonce, salt, iterations = (part[2:] for part in challenge.split(b","))
    salted = hashlib.pbkdf2_hmac("sha256", password, b64decode(salt), int(iterations))
    own, theirs = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    signed = b"c=biws,r=" + nonce
    transcript = b",".join([opening(user).removeprefix(b"n,,"), challenge, signed])
    mask = hmac.digest(hashlib.sha256(own).digest(), transcript, "sha256")
    masked = bytes(one ^ other for one, other in zip(own, mask, strict=True))
    farewell = b"v=" + b64encode(hmac.digest(theirs, transcript, "sha256"))
    return signed + b",p=" + b64encode(masked), farewell


def log_in(connection: Connection, user: str, version: int, password: bytes = PASSWORD) -> Message:
    """Gives the last answer, with whether the broker proved itself in place of its bytes."""

    def exchange(message: bytes) -> Message:
        return connection.send(Request("SaslAuthenticate", AuthBytes=message), version).receive()

    connection.send(HANDSHAKE, 1).receive()
    answer, farewell = exchange(opening(user)), None
    if answer["ErrorCode"] == 0:
        last, farewell = proof(user, answer["AuthBytes"], password)
        answer = exchange(last)
    return answer | {"AuthBytes": answer["AuthBytes"] == farewell}
