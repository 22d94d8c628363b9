"""What a name stands for: a file on this machine, a URL of fsspec's, or an open stream."""

import os
import re
import stat
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Any

from fastvec.core.patterns import lazy_pattern
from fastvec.core.validation import import_extra

# Any path or URL that a user may pass.
PathLike = str | os.PathLike[str]
PathOrFile = PathLike | IO[bytes] | IO[str]
StorageOptions = Mapping[str, Any]  # the arguments of a file system of fsspec's, or HTTP headers

URL = lazy_pattern(r"([\w+.-]+::)*[\w+.-]+://")
URL_IN_TEXT = lazy_pattern(r"\b[\w+.-]{1,32}://\S*[^\s'\",:;)]")
# A user and a password, which may hold an unquoted slash; and a query or a fragment. Outside the
# web, a question mark with no equals sign after it is a wildcard.
USER = lazy_pattern(r"(?<=://)(?:[^/?]*@|[^/:@?]*:(?!:|\d+[/?])[^@]*@)")
QUERY = lazy_pattern(r"\?[^/=]*=.*")
WEB_QUERY = lazy_pattern(r"[?#].*")
CHAIN_LINK = lazy_pattern(r"(::(?=[\w+.-]+://))")
LOCAL_URLS = "file://", "local://"
WEB_URLS = "http://", "https://"
# Members of an archive that `fastvec.io.files` picks by itself, in one pass: those of a tar, or of
# a zip on the web. fsspec would unpack or fetch the archive again for each.
ARCHIVE_MEMBERS = lazy_pattern(r"(?:tar|zip(?=://[^:]*::https?://))://(.*?)::(.*)")
STALL_SECONDS = 120.0  # for which a server may send nothing
DESCRIPTOR = lazy_pattern(r"(?:/dev|/proc/(\d+)(?:/task/\d+)?)/fd/(\d+)")  # process and descriptor
STANDARD_OUTPUT = 1
MAX_LINKS = 40  # symbolic links in a chain, which is also Linux's limit

_storage_options: ContextVar[StorageOptions | None] = ContextVar("storage_options", default=None)


def is_url(name: str) -> bool:
    """Return whether a name begins with a protocol, or with a chain such as `zip::s3://`."""
    return "://" in name and bool(URL.match(name))  # A plain path need not compile the pattern.


def file_system(url: str) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and the path inside it."""
    import fsspec

    options = dict(storage_options()) if not url.startswith(LOCAL_URLS) else {}
    if (last := url.rpartition("::")[2]).startswith(WEB_URLS):  # as in simplecache::https://...
        timeout = import_extra("aiohttp", "http").ClientTimeout(
            sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS
        )
        client = {"timeout": timeout, "trust_env": True}
        web = {"client_kwargs": client, "encoded": "%" in last}
        if last == url:
            options = web | {"headers": options}
        else:  # A chain has options for each of its protocols.
            protocol = last.partition(":")[0]
            options[protocol] = web | options.get(protocol, {})
    with hiding_credentials(url):
        return fsspec.url_to_fs(url, **options)


@contextmanager
def using_storage_options(options: StorageOptions | None) -> Iterator[None]:
    """Apply a user's `storage_options` to every URL that is opened in a `with` block."""
    if not isinstance(options, Mapping | None):
        raise TypeError(f"storage_options must be a dictionary; got {type(options).__name__}")
    token = _storage_options.set(options)
    try:
        yield
    finally:
        _storage_options.reset(token)


def storage_options() -> StorageOptions:
    """Return the options of the innermost `using_storage_options`."""
    return _storage_options.get() or {}


def is_opened_whole(url: str) -> bool:
    """Return whether a URL is opened as it stands, and never listed as a folder or a glob."""
    return url.startswith(WEB_URLS) or bool(ARCHIVE_MEMBERS.match(url))


def name_of(source: PathOrFile) -> str:
    """Return a path or URL with `~` expanded, or what to call an open file."""
    if isinstance(source, str | os.PathLike):
        return os.path.expanduser(source)
    if not (hasattr(source, "read") or hasattr(source, "write")):
        raise TypeError(f"expected a path, a URL or an open file; got {type(source).__name__}")
    name = getattr(source, "name", None) or getattr(source, "full_name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "the open file"


def without_query(name: str) -> str:
    """Return a name up to its suffix: an HTTP URL loses its query and its fragment."""
    return re.split("[?#]", name)[0] if name.startswith(WEB_URLS) else name


def resolve(path: PathLike) -> str:
    """Return a name with `~` expanded, and with a `file://` URL turned into its plain path."""
    name = os.path.expanduser(path)
    return file_system(name)[1] if name.startswith(LOCAL_URLS) else name


def exists(path: PathLike) -> bool:
    """Return whether a file or folder exists, on this machine or at a URL."""
    name = resolve(path)
    if is_url(name):
        system, inner = file_system(name)
        with hiding_credentials(name):
            return system.exists(inner)
    return os.path.exists(name)


def is_folder(path: PathLike) -> bool:
    """Return whether a path or URL is a folder. One on the web or in an archive never counts."""
    name = resolve(path)
    if not is_url(name):
        return os.path.isdir(name)
    if name.startswith(WEB_URLS) or "::" in name:
        return False
    system, inner = file_system(name)
    with hiding_credentials(name):
        return system.isdir(inner)


def join(folder: PathLike, name: str) -> str:
    """Return the path or URL of a file in a folder."""
    return os.path.join(resolve(folder), name)


def without_credentials(name: str) -> str:
    """Return a name for a message: a URL loses its user, password and query, as for a token."""
    if not is_url(name):
        return name
    return "".join(
        (WEB_QUERY if part.startswith(WEB_URLS) else QUERY).sub("", USER.sub("", part))
        for part in CHAIN_LINK.split(name)
    )


def hide_credentials(text: str) -> str:
    """Apply `without_credentials` to each URL in a message."""
    return URL_IN_TEXT.sub(lambda url: without_credentials(url[0]), text)


@contextmanager
def hiding_credentials(name: str) -> Iterator[None]:
    """Keep the credentials of the URL `name` out of the errors that other libraries raise."""
    try:
        yield
    except Exception as error:
        if without_credentials(name) == name:
            raise
        text = hide_credentials(str(error))
        for secret in USER.findall(name) + QUERY.findall(name):  # fsspec drops the protocol.
            text = text.replace(secret, "")
        if text == str(error):
            raise error from None  # A traceback would show the cause, which may quote the URL.
        kinds = FileNotFoundError, PermissionError, ValueError
        raise next((kind for kind in kinds if isinstance(error, kind)), OSError)(text) from None


class ShownName(str):
    """A file's name as messages show it, without credentials. `location` is what opens it."""

    location: str

    def __new__(cls, location: str) -> "ShownName":
        name = super().__new__(cls, without_credentials(location))
        name.location = location
        return name


def output_descriptor(path: PathLike) -> int | None:
    """Return the file descriptor that an output such as `-`, /dev/stdout or /dev/fd/3 names.

    Opening such a name again would lose the shell's position in the file, and its `>>`.
    """
    if path == "-":
        return STANDARD_OUTPUT
    name = resolve(path)
    for _ in range(MAX_LINKS):
        folder = os.path.realpath(os.path.dirname(name))
        found = DESCRIPTOR.fullmatch(os.path.join(folder, os.path.basename(name)))
        if found and found[1] in (None, str(os.getpid())):
            return int(found[2])
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


def is_stream(path: PathLike) -> bool:
    """Return whether an output is a descriptor, a pipe or a device, which cannot be replaced."""
    name = resolve(path)
    is_special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
    return is_special or output_descriptor(path) is not None


def identity(path: PathLike | int) -> Hashable | None:
    """Return a value that is equal for all names and descriptors of one file, existing or not.

    It is the device and inode of an existing local file, and otherwise the normalised name. A
    member of an archive has the archive's identity. A terminal or /dev/null holds no data, and has
    None.
    """
    if not isinstance(path, int):
        name = resolve(path)
        if name.startswith(WEB_URLS):
            return name
        if is_url(name) and "::" in name:
            return identity(name.rpartition("::")[2])
        if is_url(name):
            system, inner = file_system(name)
            return system.unstrip_protocol(os.path.normpath(inner))
        path = name if os.path.exists(name) else os.path.realpath(name)
    with suppress(OSError):
        status = os.stat(path)
        return None if stat.S_ISCHR(status.st_mode) else (status.st_dev, status.st_ino)
    return path
