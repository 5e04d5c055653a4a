import pytest

from dogvane.errors import InvalidInput
from dogvane.store.address import parse_address


@pytest.mark.parametrize(
    ("url", "kind", "seeds", "db", "tls"),
    [
        ("redis://", "single", [("localhost", 6379)], 0, False),
        ("valkeys://[::1]:7000/3?protocol=3", "single", [("::1", 7000)], 3, True),
        ("unix:///run/a%20b.sock?db=2", "single", [("/run/a b.sock", 0)], 2, False),
        ("redis+sentinel://a,b:1/main/4", "sentinel", [("a", 26379), ("b", 1)], 4, False),
        ("rediss+cluster://u:p@a:1,[::2]", "cluster", [("a", 1), ("::2", 6379)], 0, True),
    ],
)
def test_the_url_chooses_the_set_up(url, kind, seeds, db, tls):
    address = parse_address(url)
    assert (address.kind, list(address.seeds), address.db, address.tls) == (kind, seeds, db, tls)


def test_the_checks_of_a_certificate_may_be_named_as_python_does():
    assert parse_address("rediss://h?ssl_cert_reqs=CERT_NONE").options["ssl_cert_reqs"] == "none"


def test_a_password_is_decoded_and_never_shown():
    address = parse_address("redis://me:s%2Fec:r@et@host")
    assert address.options == {"username": "me", "password": "s/ec:r@et"}
    assert "ec:r" not in repr(address)


@pytest.mark.parametrize(
    "url",
    [
        "http://:secret@host",
        "redis://:secret@host:port",
        "redis://:secret/x@host",
        "redis://:x?secret=1@host",
        "redis://:secret@a,b",
        "redis+sentinel://:secret@host",
        "redis://:secret@host?ssl_cert_reqs=required",
        "rediss://:secret@host?ssl_cert_reqs=bad",
        "rediss://:secret@host?ssl_ca_certs=no-such-file",
    ],
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(InvalidInput, match="--redis-url") as caught:
        parse_address(url)
    assert "secret" not in str(caught.value)
