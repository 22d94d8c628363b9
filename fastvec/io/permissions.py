"""Giving a new file the owner, group, mode and ACL of the one that it replaces."""

import errno
import os
import stat

# These attributes vouch for a file's content, so they are wrong for any other content.
CONTENT_ATTRIBUTES = {"security.capability", "security.evm", "security.ima"}


def copy_permissions(source: str, target: str) -> bool:
    """Give `target` the owner, group, attributes and mode of `source`. Return whether it worked."""
    try:
        wanted = os.stat(source)
        found = os.stat(target)
        if (found.st_uid, found.st_gid) != (wanted.st_uid, wanted.st_gid):
            os.chown(target, wanted.st_uid, wanted.st_gid)
        _copy_attributes(source, target)
        # The mode comes last, because the steps above can clear some of its bits.
        if os.stat(target).st_mode != wanted.st_mode:
            os.chmod(target, stat.S_IMODE(wanted.st_mode))
    except OSError:
        return False
    return True


def _copy_attributes(source: str, target: str) -> None:
    """Make the extended attributes of `target` those of `source`, removing any others."""
    wanted = _read_attributes(source)
    found = _read_attributes(target)
    for name in found.keys() - wanted.keys():  # such as the folder's default ACL
        os.removexattr(target, name)
    for name, value in wanted.items() - found.items():
        os.setxattr(target, name, value)


def _read_attributes(path: str) -> dict[str, bytes]:
    """Return a file's extended attributes, among which Linux keeps its ACL."""
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return {name: os.getxattr(path, name) for name in names if name not in CONTENT_ATTRIBUTES}
