"""Reading an HTTP or HTTPS URL, with one request that times out only when it stalls."""

from __future__ import annotations

import base64
import errno
import io
import os
import string
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, responses
from typing import Any

import fastvec
from fastvec.io import paths

MIN_RANGED_BYTES = 1 << 26  # A smaller archive is downloaded whole, by a single request.
ERROR_BY_STATUS: dict[int, type[OSError]] = {
    HTTPStatus.UNAUTHORIZED: PermissionError,
    HTTPStatus.FORBIDDEN: PermissionError,
    HTTPStatus.NOT_FOUND: FileNotFoundError,
    HTTPStatus.GONE: FileNotFoundError,
}


class WebFile(io.RawIOBase):
    """The body of a URL. After a seek, the next read asks the server for a range.

    `headers` go to the URL's own server, and not to one that it redirects to. Proxies are taken
    from the environment.
    """

    def __init__(self, url: str, headers: Mapping[str, Any]) -> None:
        self._name = paths.without_credentials(url)
        self._url, self._headers = _split_credentials(url)
        self._headers |= {name: str(value) for name, value in headers.items()}
        self._position = self._response_position = 0
        self._response = self._request({})
        self._size = self._response.length
        self._accepts_ranges = self._response.headers.get("Accept-Ranges") == "bytes"

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        """Return whether reading in ranges is possible, and worth the further requests."""
        return self._accepts_ranges and (self._size or 0) >= MIN_RANGED_BYTES

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size or 0)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer`, unless the body ends first. A body that ends early is an error."""
        if self._size is not None and self._position >= self._size:
            return 0
        if self._position != self._response_position:
            self._request_rest()
        with self._explain_errors():
            n_read = self._response.readinto(buffer)
            if len(buffer) and not n_read and self._response.length:
                raise HTTPException
        self._position = self._response_position = self._position + n_read
        return n_read

    def close(self) -> None:
        if hasattr(self, "_response"):  # The first request may have failed.
            self._response.close()
        super().close()

    def _request_rest(self) -> None:
        """Replace the response with one that starts at the current position."""
        self._response.close()
        self._response = self._request({"Range": f"bytes={self._position}-"})
        if self._response.status != HTTPStatus.PARTIAL_CONTENT:
            raise OSError(errno.EIO, f"cannot read {self._name} in parts; download it first")
        self._response_position = self._position

    def _request(self, headers: dict[str, str]) -> HTTPResponse:
        headers = {"User-Agent": f"fastvec/{fastvec.__version__}"} | headers
        request = urllib.request.Request(self._url, headers=headers)
        for name, value in self._headers.items():
            request.add_unredirected_header(name, value)
        # A new opener reads the proxy settings as they are now.
        opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        with self._explain_errors():
            return opener.open(request, timeout=paths.STALL_SECONDS)

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        """Raise an `OSError` that names the URL, without its secrets, and the cause."""
        start = f"cannot read {self._name}"
        try:
            yield
        except urllib.error.HTTPError as error:
            error.close()
            kind = ERROR_BY_STATUS.get(error.code, OSError)
            status = f"{error.code} {responses.get(error.code, '')}".strip()
            advice = ""
            if kind is PermissionError:
                advice = "; check the link, or pass headers as storage_options"
            raise kind(f"{start}: the server answered {status}{advice}") from None
        except OSError as error:
            cause = getattr(error, "reason", None) or error
            if isinstance(cause, TimeoutError):
                raise TimeoutError(
                    f"{start}: it timed out, as nothing came for {paths.STALL_SECONDS:g} seconds"
                ) from None
            raise ConnectionError(f"{start}: {cause}") from None
        except HTTPException:
            raise ConnectionError(f"{start}: the server's answer is damaged or cut short") from None


def _split_credentials(url: str) -> tuple[str, dict[str, str]]:
    """Return a URL as it is sent, and the header that carries its user and password, if any.

    Only spaces and characters outside ASCII are quoted, since a signature covers the spelling.
    """
    parts = urllib.parse.urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    headers = {}
    if user:
        secret = urllib.parse.unquote_to_bytes(user if ":" in user else user + ":")
        headers["Authorization"] = "Basic " + base64.b64encode(secret).decode()
    path = urllib.parse.quote(parts.path, string.punctuation)
    query = urllib.parse.quote(parts.query, string.punctuation)
    return urllib.parse.urlunsplit((parts.scheme, host, path, query, "")), headers
