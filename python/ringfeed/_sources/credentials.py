"""Keys and tokens from a callable or a botocore session, for the option `credentials`.

The library decides when they are due, in whichever process makes a request, and asks through a socket. A thread here
answers. So the callable runs only in the process that gave it, however the workers were started and whatever the
training thread is doing. Keys pass through sockets and shared memory alone.
"""

import bisect
import contextlib
import datetime
import json
import os
import socket
import threading
import time
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

from ringfeed._compat.multiprocessing import inheritable, is_spawning
from ringfeed._errors import ArgumentError

_MEMBERS = ("AccessKeyId", "SecretAccessKey", "SessionToken", "Token")
_LONGEST_LIFE = 2 * 86400  # of temporary keys from AWS, with room to spare
_FRESH_SECONDS = 2


def _expiration(given: object) -> str:
    if isinstance(given, str):
        return given
    if isinstance(given, datetime.datetime) and given.tzinfo:
        return given.astimezone(datetime.UTC).isoformat()
    raise ArgumentError("`credentials` gave an `Expiration` that is neither a string nor a datetime with a time zone")


def _from_botocore(keys: Any) -> dict[str, Any]:
    """botocore renews them as it is asked. It does not say when they expire, but whether they do within some time."""
    frozen = keys.get_frozen_credentials()
    answer = {"AccessKeyId": frozen.access_key, "SecretAccessKey": frozen.secret_key, "SessionToken": frozen.token}
    if hasattr(keys, "refresh_needed"):
        now = datetime.datetime.now(datetime.UTC)
        milliseconds = bisect.bisect(range(1000 * _LONGEST_LIFE), False, key=lambda n: keys.refresh_needed(n / 1000))
        answer["Expiration"] = now + datetime.timedelta(milliseconds=milliseconds)
    return answer


def _encoded(given: Any) -> bytes:
    """What a credential_process would print."""
    if hasattr(given, "get_frozen_credentials"):
        given = _from_botocore(given)
    elif isinstance(given, str):
        given = {"Token": given}
    if not isinstance(given, Mapping) or not (given.get("AccessKeyId") or given.get("Token")):
        raise ArgumentError(
            "`credentials` must give a dict with AccessKeyId and SecretAccessKey, or a bearer token, but gave "
            + ("none" if given is None else f"another {type(given).__name__}")
        )
    answer = {"Version": 1} | {name: given.get(name) for name in _MEMBERS}
    if given.get("Expiration") is not None:
        answer["Expiration"] = _expiration(given["Expiration"])
    return json.dumps(answer).encode()


class _Server:
    """It does not refer to its Provider, and serves until every process has closed its end of the socket."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self._first = _encoded(function())  # here, so that the caller gets its exception, and it can prompt
        self._first_until = time.monotonic() + _FRESH_SECONDS

    def _answer(self) -> bytes:
        first, self._first = self._first, b""
        if first and time.monotonic() < self._first_until:
            return first
        try:
            return _encoded(self._function())
        except BaseException as error:
            return json.dumps({"Raised": type(error).__name__}).encode()  # its text may quote a secret

    def run(self, listening: socket.socket) -> None:
        with listening:
            while True:
                asked, fds, _, _ = socket.recv_fds(listening, 1, 1)
                if not asked:
                    return
                for fd in fds:
                    with socket.socket(fileno=fd) as asker, contextlib.suppress(OSError):  # it may have been killed
                        asker.set_inheritable(False)
                        asker.sendall(self._answer(), socket.MSG_NOSIGNAL)
                        asker.shutdown(socket.SHUT_WR)  # closing would not show while a fork holds a copy


def _settings_of(session: Any) -> dict[str, str]:
    """Its keys must go where it would send them itself."""
    if hasattr(session, "create_client"):
        profile, region, client = session.profile, session.get_config_variable("region"), session.create_client("s3")
    else:
        profile, region, client = session.profile_name, session.region_name, session.client("s3")
    endpoint = client.meta.endpoint_url
    client.close()
    settings = {"region": region}
    if profile in session.available_profiles:
        settings["profile"] = profile
    if not endpoint.startswith("https://s3") or not endpoint.endswith((".amazonaws.com", ".amazonaws.com.cn")):
        settings["endpoint"] = endpoint
    return {name: value for name, value in settings.items() if value}


class Provider:
    """The end of the socket that the library asks through."""

    def __init__(self, given: Any) -> None:
        is_session = hasattr(given, "get_credentials")
        if not is_session and not callable(given):
            raise ArgumentError(
                f"`credentials` must be a boto3 or botocore session, or a callable, not a {type(given).__name__}"
            )
        server = _Server(given.get_credentials if is_session else given)
        self.settings = _settings_of(given) if is_session else {}
        listening, asking = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listening.setblocking(True)  # whatever the default timeout is
        self._adopt(asking.detach())
        self._given = given
        _listening.add(listening)
        threading.Thread(target=server.run, args=[listening], name="ringfeed credentials", daemon=True).start()

    def _adopt(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd).atexit = False  # type: ignore[misc]

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if is_spawning():
            return _inherited, (inheritable(self.fd),)
        if isinstance(self._given, types.FunctionType):
            return _provider_of, (self._given,)
        raise ArgumentError(
            "the source's `credentials` may hold keys, so it is pickled only for a process that is being started; give "
            "a plain function instead, which is pickled by its name"
        )


def _inherited(passed: Any) -> Provider:
    provider = object.__new__(Provider)
    provider._adopt(passed.detach())
    provider._given = None
    return provider


# By the id of what was given, which each keeps alive. Sources share one, and so its thread and its keys.
_providers: weakref.WeakValueDictionary[int, Provider] = weakref.WeakValueDictionary()
_listening: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _provider_of(given: Any) -> Provider:
    provider = _providers.get(id(given))
    if provider is None:
        provider = _providers[id(given)] = Provider(given)
    return provider


def _in_child() -> None:
    """A fork has no thread to answer. Its sources ask the parent, and can tell when that has ended."""
    _providers.clear()
    for listening in list(_listening):
        listening.close()


os.register_at_fork(after_in_child=_in_child)


def split_credentials(options: Mapping[str, Any]) -> tuple[dict[str, Any], Provider | None]:
    """The options that can be written down, and what stands for `credentials`."""
    rest = dict(options)
    given = rest.pop("credentials", None)
    if given is None:
        return rest, None
    provider = _provider_of(given)
    return rest | {name: value for name, value in provider.settings.items() if rest.get(name) is None}, provider


def with_socket(options: str, provider: Provider | None) -> str:
    """The socket's number differs between processes, so it joins the options only as they go to the library."""
    if provider is None:
        return options
    return json.dumps(json.loads(options) | {"credentials_socket": provider.fd})
