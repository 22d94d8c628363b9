"""The members of zip and tar archives."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from fastvec.io.streams import report_damage

MemberOpeners = dict[str, Callable[[], IO[bytes]]]  # by the member's path in the archive

TAR_SIGNATURES = b"ustar\0", b"ustar  \0"  # POSIX's and GNU's
TAR_SIGNATURE_OFFSET = 257


def is_tar(head: bytes) -> bool:
    return head.startswith(TAR_SIGNATURES, TAR_SIGNATURE_OFFSET)


@contextmanager
def open_zip(name: str, file: IO[bytes]) -> Iterator[MemberOpeners]:
    """Give an opener for each file in a seekable zip."""
    import zipfile

    with report_damage(name):
        archive = zipfile.ZipFile(file)
    with archive:
        _refuse_documents(name, archive.namelist())
        yield {
            member.filename: partial(archive.open, member)
            for member in archive.infolist()
            if not member.filename.endswith("/")
        }


@contextmanager
def open_tar(name: str, file: IO[bytes]) -> Iterator[MemberOpeners]:
    """Give an opener for each file in a seekable, uncompressed tar. Links are passed over."""
    import tarfile

    with report_damage(name):
        archive = tarfile.TarFile(fileobj=file)
        members = archive.getmembers()
        # tarfile takes a missing or damaged header for the end, which is truly a block of zeros.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its list of files has no end")
    with archive:
        yield {
            member.name.removeprefix("./"): partial(archive.extractfile, member)  # type: ignore[misc]
            for member in members
            if member.isfile()
        }


def _refuse_documents(name: str, members: Collection[str]) -> None:
    """Raise for a file that is a zip only on the inside, whose members are of no use alone."""
    if "[Content_Types].xml" in members or {"mimetype", "content.xml"} <= set(members):
        raise ValueError(
            f"{name} is a spreadsheet or an office document; export it as CSV or as plain text"
        )
    if any(member.endswith("/data.pkl") for member in members) and any(
        member.endswith("/version") for member in members
    ):
        raise ValueError(
            f"{name} is a PyTorch file, which holds a pickle; open it with torch, and pass its "
            "keys and its matrix to fv.Vectors"
        )
