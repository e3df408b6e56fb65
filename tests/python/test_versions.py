"""A release of another library that ringfeed does not know is an error that names it."""

import sys
from types import SimpleNamespace

import pytest

import ringfeed
from ringfeed._compat.versions import Library

PEER = Library("peer", (2, 6), (2, 13), "use its own loader")


def install(monkeypatch, version, **names):
    monkeypatch.setitem(sys.modules, "peer", SimpleNamespace(__version__=version, **names))
    return sys.modules["peer"]


@pytest.mark.parametrize("version", ["2.6.0", "2.13.1+cpu", "2.14.0a0+git12", "2.100"])
def test_a_release_in_which_nothing_has_changed_is_accepted(monkeypatch, version):
    PEER.require(install(monkeypatch, version, _inner=1), "_inner")


@pytest.mark.parametrize(
    ("version", "names"), [("2.5.1", ["_inner"]), ("3.0.0", ["_inner"]), ("2.14.0", []), ("x", [])]
)
def test_an_unknown_release_is_refused_with_its_version_and_the_way_out(monkeypatch, version, names):
    peer = install(monkeypatch, version, **dict.fromkeys(names))
    with pytest.raises(ringfeed.UnsupportedError, match=f"peer {version}: .*peer 2.6 to 2.13.*use its own loader"):
        PEER.require(peer, "_inner")
