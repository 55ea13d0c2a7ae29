import pytest

from reelq.base import urls
from reelq.base.errors import BadInput

PRIVATE = [
    "127.0.0.1",
    "0.0.0.0",
    "10.1.2.3",
    "172.16.0.1",
    "192.168.1.1",
    "169.254.169.254",
    "100.64.0.1",
    "224.0.0.1",
    "255.255.255.255",
    "::1",
    "::",
    "fe80::1%eth0",
    "fd00::1",
    "ff02::1",
    "::ffff:127.0.0.1",
    "::127.0.0.1",
    "64:ff9b::10.0.0.1",
    "2002:7f00:1::",
    "fec0::1",
]


@pytest.mark.parametrize("address", PRIVATE)
def test_private_addresses_are_refused(address):
    assert not urls.may_connect("host.example", address, "")


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"])
def test_public_addresses_are_allowed(address):
    assert urls.may_connect("host.example", address, "")


@pytest.mark.parametrize(
    ("allowed", "verdict"),
    [
        ("10.0.0.0/8", True),
        ("x, 10.1.2.3", True),
        ("NAS.lan", True),
        ("10.2.0.0/16", False),
        ("lan", False),
    ],
)
def test_the_operator_may_allow_a_name_address_or_network(allowed, verdict):
    assert urls.may_connect("nas.lan", "10.1.2.3", allowed) is verdict


def test_a_url_is_shown_without_its_credentials():
    assert urls.redacted("https://me:p@ss@host:8/a.mp4?sig=1#x") == "https://host:8/a.mp4"


@pytest.mark.parametrize(
    "url",
    ["ftp://a/b", "http://", "http://a:port/", "http://a/\nb", "s3://b/in/../x", "s3://bb/in/x"],
)
def test_urls_that_cannot_be_used(url):
    with pytest.raises(BadInput):
        urls.check(url, "url", "b/in")
