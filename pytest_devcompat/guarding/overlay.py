"""Runs a command with an overlay over every file system: `python overlay.py '[SCRATCH, SHARED...]' COMMAND...`.

It builds a second root folder in a mount namespace of its own, and becomes the command there. All writes land in
SCRATCH. With no command it only finds out whether that works. It needs Linux, and imports nothing of this package.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Iterator

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 1 << 12, 1 << 14, 1 << 18
MS_NOSUID_NODEV_NOEXEC = 2 | 4 | 8
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")
"""They hold no user's files, and a card is reached through them."""
SHARED_MEMORY = "/dev/shm"
SOCKETS = "/run"
"""A socket cannot be reached through an overlay, so this folder is only made read-only."""
LARGEST_COPY = 64 << 20
COULD_NOT_START = 125


class Root:
    """The new root folder, while it is being built."""

    def __init__(self, scratch: str, is_privileged: bool) -> None:
        self.path = os.path.join(scratch, "root")
        self._layers = os.path.join(scratch, "layers")
        os.makedirs(self.path)
        os.makedirs(self._layers)
        # Without these an overlay cannot note that a folder was renamed or emptied.
        self._options = "redirect_dir=on" if is_privileged else "userxattr"
        self._mounts = _mount_points()
        self._overlaid: set[str] = set()

    def cover(self, path: str) -> None:
        """Makes the path, and all below it, appear in the new root with no way to change the original."""
        if path in KERNEL_FOLDERS:
            self.bind(path)
            if path == os.path.dirname(SHARED_MEMORY) and os.path.isdir(SHARED_MEMORY):
                self._overlay(SHARED_MEMORY)
        elif path == SOCKETS or not os.path.isdir(path):
            self._bind_read_only(path)
        elif self._overlay(path):
            for inner in self._next_mounts_below(path):
                self.cover(inner)
        elif self._mounts_below(path) and os.access(path, os.R_OK | os.X_OK):
            self._cover_each_entry(path)
        else:
            self._bind_read_only(path)

    def make_writable(self, folder: str) -> None:
        """An overlay cannot copy another user's folder, so one on the way there gets an overlay of its own."""
        while folder != "/" and folder not in self._overlaid:
            if not _is_ours(folder) or not os.access(self.path + folder, os.W_OK):
                self.cover(folder)
                return
            folder = os.path.dirname(folder)

    def bind(self, path: str) -> None:
        _mount(path, self.path + path, None, MS_BIND | MS_REC)

    def _overlay(self, path: str) -> bool:
        # Shared memory must stay in memory. Elsewhere memory serves only if the disk's file system cannot.
        for is_in_memory in (True,) if path == SHARED_MEMORY else (False, True):
            try:
                self._mount_overlay(path, self._new_layer(path, is_in_memory))
            except OSError:
                continue
            self._overlaid.add(path)
            return True
        return False

    def _new_layer(self, path: str, is_in_memory: bool) -> str:
        layer = tempfile.mkdtemp(dir=self._layers)
        if is_in_memory:
            size = f"size={max(shutil.disk_usage(path).free, 1)}" if path == SHARED_MEMORY else None
            _mount("tmpfs", layer, "tmpfs", 0, size)
        os.symlink(path, os.path.join(layer, "lower"))
        os.mkdir(os.path.join(layer, "work"))
        os.mkdir(os.path.join(layer, "upper"))
        os.chmod(os.path.join(layer, "upper"), stat.S_IMODE(os.stat(path).st_mode) | stat.S_IRWXU)
        return layer

    def _mount_overlay(self, path: str, layer: str) -> None:
        os.chdir(layer)  # relative names, since a comma or a colon in a path would split the options
        options = f"lowerdir=lower,upperdir=upper,workdir=work,{self._options}"
        _mount("overlay", self.path + path, "overlay", 0, options)

    def _cover_each_entry(self, folder: str) -> None:
        """In a user namespace the kernel refuses an overlay on a folder that has a mount below it."""
        _mount(os.path.join(self._new_layer(folder, False), "upper"), self.path + folder, None, MS_BIND)
        self._overlaid.add(folder)
        for entry in os.scandir(folder):
            place = self.path + entry.path
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), place)
            elif entry.is_dir():
                os.mkdir(place)
                self.cover(entry.path)
            elif entry.is_file() and entry.stat().st_size <= LARGEST_COPY and os.access(entry.path, os.R_OK):
                shutil.copy2(entry.path, place)
            else:
                os.mknod(place)
                self._bind_read_only(entry.path)

    def _bind_read_only(self, path: str) -> None:
        self.bind(path)
        for inner in (path, *self._mounts_below(path)):
            # A user namespace may add a restriction to a mount, and must repeat those that it has.
            kept = os.statvfs(inner).f_flag & MS_NOSUID_NODEV_NOEXEC
            _mount(None, self.path + inner, None, MS_REMOUNT | MS_BIND | MS_RDONLY | kept)

    def _mounts_below(self, path: str) -> list[str]:
        return [mount for mount in self._mounts if mount != path and _is_inside(mount, path) and os.path.exists(mount)]

    def _next_mounts_below(self, path: str) -> list[str]:
        """An overlay shows one file system only, so these have to be covered by themselves."""
        below = self._mounts_below(path)
        return [mount for mount in below if not any(other != mount and _is_inside(mount, other) for other in below)]


def changed_files(scratch: str) -> Iterator[str]:
    """The real paths of the files that a command has written or removed."""
    layers = os.path.join(scratch, "layers")
    for name in os.listdir(layers) if os.path.isdir(layers) else ():
        lower, upper, work = (os.path.join(layers, name, part) for part in ("lower", "upper", "work"))
        is_an_overlay = os.path.isdir(os.path.join(work, "work"))
        for parent, _, files in os.walk(upper) if is_an_overlay else ():
            for file in files:
                yield os.path.join(os.readlink(lower), os.path.relpath(os.path.join(parent, file), upper))


def enter(scratch: str, shared: list[str]) -> None:
    working_folder = os.getcwd()
    was_writable = os.access(working_folder, os.W_OK)
    writable_folders = [os.path.expanduser("~"), tempfile.gettempdir(), working_folder]
    is_privileged = _unshare()
    if not (is_privileged or _is_ours(working_folder)):
        raise PermissionError("in a user namespace the job could not change the files of the working folder's owner")
    _mount(None, "/", None, MS_REC | MS_PRIVATE)  # or the mounts below would show outside this process
    root = Root(scratch, is_privileged)
    root.cover("/")
    for folder in sorted(map(os.path.realpath, writable_folders), key=len):
        if os.access(folder, os.W_OK) and not (is_privileged and os.access(root.path + folder, os.W_OK)):
            root.make_writable(folder)
    for folder in shared:
        root.bind(folder)
    os.chroot(root.path)
    os.chdir(working_folder)
    if was_writable and not os.access(working_folder, os.W_OK):
        raise PermissionError("the working folder's file system takes no overlay")


def _unshare() -> bool:
    """Whether it needed no user namespace. In one, the job keeps its own user and group."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(CLONE_NEWNS) == 0:
        return True
    _check(libc.unshare(CLONE_NEWUSER | CLONE_NEWNS), "unshare")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    return False


def _mount(source: str | None, target: str, kind: str | None, flags: int, options: str | None = None) -> None:
    words = [None if word is None else os.fsencode(word) for word in (source, target, kind, options)]
    libc = ctypes.CDLL(None, use_errno=True)
    _check(libc.mount(words[0], words[1], words[2], ctypes.c_ulong(flags), words[3]), target)


def _check(result: int, subject: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), subject)


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split()[4] for line in table]
    points = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point) for point in escaped)
    # /dev, for one, need not be a mount of its own, and still must not lie under an overlay.
    return sorted({*map(os.fsdecode, points), *KERNEL_FOLDERS, SOCKETS})


def _is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder


def _is_ours(path: str) -> bool:
    about = os.stat(path)
    return (about.st_uid, about.st_gid) == (os.geteuid(), os.getegid())


def main(arguments: str, *command: str) -> None:
    scratch, *shared = json.loads(arguments)
    try:
        enter(scratch, shared)
        if command:
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
            os.execvp(command[0], command)
    except OSError as error:
        print(f"ERROR: devcompat cannot start the job under an overlay: {error}", file=sys.stderr)
        sys.exit(COULD_NOT_START)


if __name__ == "__main__":
    main(*sys.argv[1:])
