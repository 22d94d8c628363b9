"""Names the kinds of file that people mistake for vectors, so that an error can say what to do."""

import re

# A pattern of the first bytes, and what such a file is.
OTHER_KINDS = {
    rb"version https://git-lfs": (
        "a Git LFS pointer, and not the file itself; run `git lfs pull`, or download the file"
    ),
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)[\s>]": (
        "a web page, such as an error or a sign-in page; download the file by its direct link"
    ),
    rb"(\xef\xbb\xbf)?\s*<\?xml": "XML, such as a server's report of an error",
    rb"""(\xef\xbb\xbf)?\s*(?!\{.*\}\s*\n\s*\{)(\{\s*"|\[\s*[-\d"\[{])""": (
        "JSON, and no records with a key and a vector; pass its keys and its matrix to fv.Vectors"
    ),
    rb"%PDF-": "a PDF document",
    rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0": "an image",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet or an office document; export it as CSV",
    rb"(?s)\x80.{1,10}\x8a\x0a\x6c\xfc\x9c\x46": (
        "a PyTorch file, which holds a pickle; open it with torch, and pass its keys and its "
        "matrix to fv.Vectors"
    ),
    rb"\x89HDF": "an HDF5 file; open it with h5py, and pass its keys and its matrix to fv.Vectors",
    rb"SQLite format 3": "an SQLite database",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": "packed with 7-Zip, RAR or LZ4; unpack it first",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; pass encoding='utf-16'",
}


def describe_other_kind(head: bytes) -> str | None:
    """Return what a file is, by its first bytes, if it is of one of `OTHER_KINDS`."""
    return next((kind for start, kind in OTHER_KINDS.items() if re.match(start, head)), None)
