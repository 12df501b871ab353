"""SASL, and the credentials that it is checked against."""

from ..comparison import conversation
from ..requests import Request, metadata
from ..scram import HANDSHAKE, SHA_256, SHA_512, credential, enrol, log_in, opening, proof
from ..talk import Talk


@conversation("SaslAuthenticate")
def logging_in(talk: Talk) -> None:
    api, user = "SaslAuthenticate", talk.name
    version = talk.version(api)
    talk.call(enrol(credential(user)))
    talk.ask("on a port with no login", Request(api))
    talk.note("an unknown user", api, log_in(talk.connect_to_log_in(), "unknown", version))
    talk.note(
        "a wrong password", api, log_in(refused := talk.connect_to_log_in(), user, version, b"?")
    )
    talk.hear("after a wrong password", refused)
    talk.note("the right password", api, log_in(known := talk.connect_to_log_in(), user, version))
    talk.hear("after the login", known.send(Request(api), version))
    talk.hear("a second handshake", known.send(HANDSHAKE, 1))
    talk.hear("before the login", talk.connect_to_log_in().send(metadata(), 1))
    (garbled := talk.connect_to_log_in()).send(HANDSHAKE, 1).receive()
    talk.hear("no SCRAM message", garbled.send(Request(api, AuthBytes=b"hello"), version))


@conversation("SaslHandshake")
def handshakes(talk: Talk) -> None:
    user, version = talk.name, talk.version("SaslHandshake")
    talk.call(enrol(credential(user)))
    talk.ask("on a port with no login", HANDSHAKE)
    unknown = HANDSHAKE.but(Mechanism="GSSAPI")
    talk.hear("another mechanism", talk.connect_to_log_in().send(unknown, version))
    talk.hear("the mechanism", connection := talk.connect_to_log_in().send(HANDSHAKE, version))
    if version == 0:
        connection.send_frame(opening(user))
        last, farewell = proof(user, connection.receive_frame() or b"")
        connection.send_frame(last)
        assert connection.receive_frame() == farewell
        talk.hear("after bare frames", connection.send(Request("ListGroups"), 0))


@conversation()
def credentials(talk: Talk) -> None:
    user, other = talk.name, f"{talk.name}-other"

    def describe(*users: str) -> Request:
        return Request("DescribeUserScramCredentials", Users=[{"Name": each} for each in users])

    def delete(name: str, *mechanisms: int) -> Request:
        return enrol().but(Deletions=[{"Name": name, "Mechanism": each} for each in mechanisms])

    talk.ask("two users", enrol(credential(user), credential(other, iterations=5000)))
    talk.ask("a second mechanism", enrol(credential(user, SHA_512)))
    talk.ask("both users", describe(user, other))
    talk.ask("an unknown user, and one twice", describe("unknown", user, user))
    everyone = talk.call(describe())["Results"]
    own = {"Results": [each for each in everyone if each["User"] == other]}
    talk.note("among all users", "DescribeUserScramCredentials", own)

    talk.ask("too few iterations", enrol(credential(user, iterations=4095)))
    talk.ask("too many iterations", enrol(credential(user, iterations=16385)))
    talk.ask("an unknown mechanism", enrol(credential(user, mechanism=9)))
    talk.ask("no name", enrol(credential("")))
    talk.ask("one credential twice", enrol(credential(user), credential(user)))
    talk.ask("deleting what is absent", delete(other, SHA_512))
    talk.ask("deleting the last", delete(other, SHA_256))
    talk.ask("what is left", describe(user, other))
    talk.ask("both mechanisms at once", enrol(credential(other), credential(other, SHA_512)))
