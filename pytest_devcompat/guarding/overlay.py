"""Runs a command with an overlay over every file system: `python overlay.py '[SCRATCH, SHARED...]' COMMAND...`.

An overlay shows the files of a *lower* folder, and stores every change in an *upper* folder. This script enters a mount
namespace of its own, builds a second root folder from overlays, and runs the command inside it. The upper folders are
in SCRATCH. Only the SHARED folders are the real ones.

With no command it only finds out whether that works. It needs Linux. It runs as a script, and so imports nothing of
this package.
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

# From linux/sched.h and linux/mount.h.
CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
MS_RDONLY = 1
MS_NOSUID = 2
MS_NODEV = 4
MS_NOEXEC = 8
MS_REMOUNT = 32
MS_BIND = 1 << 12
MS_REC = 1 << 14
MS_PRIVATE = 1 << 18

KERNEL_FOLDERS = ("/dev", "/proc", "/sys")
"""These stay as they are. They hold no files of the user's, and a card is reached through them."""
SHARED_MEMORY = "/dev/shm"
SOCKETS = "/run"
"""A socket cannot be reached through an overlay, so this folder is only made read-only."""
LARGEST_COPY = 64 << 20
MOUNT_POINT_COLUMN = 4
COULD_NOT_START = 125


class NewRoot:
    """The new root folder, while it is being built. Its methods take paths of the real file system."""

    def __init__(self, scratch: str, is_privileged: bool) -> None:
        self.path = os.path.join(scratch, "root")
        self._layers = os.path.join(scratch, "layers")
        os.makedirs(self.path)
        os.makedirs(self._layers)
        # Without this option an overlay cannot record that a folder was renamed or emptied.
        self._overlay_option = "redirect_dir=on" if is_privileged else "userxattr"
        self._mount_points = _mount_points()
        self._overlaid: set[str] = set()

    def place_of(self, path: str) -> str:
        return self.path + path

    def cover(self, path: str) -> None:
        """Makes the path, and all below it, appear in the new root with no way to change the original."""
        if path in KERNEL_FOLDERS:
            self.bind(path)
            if path == os.path.dirname(SHARED_MEMORY) and os.path.isdir(SHARED_MEMORY):
                self._try_overlay(SHARED_MEMORY)
        elif path == SOCKETS or not os.path.isdir(path):
            self._bind_read_only(path)
        elif self._try_overlay(path):
            # An overlay shows one file system only, so those that are mounted below it need their own.
            for inner in self._nearest_mounts_below(path):
                self.cover(inner)
        elif self._mounts_below(path) and os.access(path, os.R_OK | os.X_OK):
            # In a user namespace the kernel refuses an overlay on a folder that has a mount below it.
            self._cover_each_entry(path)
        else:
            self._bind_read_only(path)

    def make_writable(self, folder: str) -> None:
        """Before a write, an overlay copies each folder on the way to the file into its upper folder.

        In a user namespace it cannot copy another user's folder. So the deepest such folder gets its own overlay.
        """
        while folder != "/" and folder not in self._overlaid:
            if not _is_ours(folder) or not os.access(self.place_of(folder), os.W_OK):
                self.cover(folder)
                return
            folder = os.path.dirname(folder)

    def bind(self, path: str) -> None:
        """Makes the real path appear in the new root, so that writes to it are kept."""
        _mount(self.place_of(path), source=path, flags=MS_BIND | MS_REC)

    def _try_overlay(self, path: str) -> bool:
        """Changes go to the disk. They go to memory for shared memory, or if the disk cannot hold an upper folder."""
        if path != SHARED_MEMORY and self._try_overlay_with_layer(path, in_memory=False):
            return True
        return self._try_overlay_with_layer(path, in_memory=True)

    def _try_overlay_with_layer(self, path: str, in_memory: bool) -> bool:
        try:
            # The options use relative names, because a comma or a colon in a path would split them.
            os.chdir(self._new_layer(path, in_memory))
            options = f"lowerdir=lower,upperdir=upper,workdir=work,{self._overlay_option}"
            _mount(self.place_of(path), source="overlay", file_system="overlay", options=options)
        except OSError:
            return False
        self._overlaid.add(path)
        return True

    def _new_layer(self, path: str, in_memory: bool) -> str:
        """Makes a folder with the three that an overlay needs: `lower`, `upper` and `work`."""
        layer = tempfile.mkdtemp(dir=self._layers)
        if in_memory:
            # The job must get as much shared memory as it would without us. A size of 0 would mean no limit.
            options = f"size={max(shutil.disk_usage(path).free, 1)}" if path == SHARED_MEMORY else None
            _mount(layer, source="tmpfs", file_system="tmpfs", options=options)
        os.symlink(path, os.path.join(layer, "lower"))
        os.mkdir(os.path.join(layer, "work"))
        upper = os.path.join(layer, "upper")
        os.mkdir(upper)
        os.chmod(upper, stat.S_IMODE(os.stat(path).st_mode) | stat.S_IRWXU)
        return layer

    def _cover_each_entry(self, folder: str) -> None:
        """Puts an empty folder in this one's place, and fills it entry by entry."""
        empty_folder = os.path.join(self._new_layer(folder, in_memory=False), "upper")
        _mount(self.place_of(folder), source=empty_folder, flags=MS_BIND)
        self._overlaid.add(folder)
        for entry in os.scandir(folder):
            place = self.place_of(entry.path)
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
        for mount in (path, *self._mounts_below(path)):
            # In a user namespace a remount must repeat the restrictions that the mount has already.
            restrictions = os.statvfs(mount).f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC)
            _mount(self.place_of(mount), flags=MS_REMOUNT | MS_BIND | MS_RDONLY | restrictions)

    def _mounts_below(self, path: str) -> list[str]:
        return [mount for mount in self._mount_points if _is_below(mount, path) and os.path.exists(mount)]

    def _nearest_mounts_below(self, path: str) -> list[str]:
        """Those with no other mount between them and the path."""
        below = self._mounts_below(path)
        return [mount for mount in below if not any(_is_below(mount, other) for other in below)]


def changed_files(scratch: str) -> Iterator[str]:
    """The real paths of the files that a command has written or removed."""
    layers = os.path.join(scratch, "layers")
    if not os.path.isdir(layers):
        return
    for name in os.listdir(layers):
        layer = os.path.join(layers, name)
        # The kernel makes `work/work` when it mounts an overlay. The other layers hold only our own copies.
        if not os.path.isdir(os.path.join(layer, "work", "work")):
            continue
        real_folder = os.readlink(os.path.join(layer, "lower"))
        upper = os.path.join(layer, "upper")
        for parent, _, files in os.walk(upper):
            for file in files:
                yield os.path.join(real_folder, os.path.relpath(os.path.join(parent, file), upper))


def enter_new_root(scratch: str, shared: list[str]) -> None:
    """Raises OSError if this machine does not allow it."""
    working_folder = os.getcwd()
    was_writable = os.access(working_folder, os.W_OK)
    usually_written = [os.path.expanduser("~"), tempfile.gettempdir(), working_folder]

    is_privileged = _try_plain_mount_namespace()
    if not is_privileged:
        _enter_user_namespace()
        if not _is_ours(working_folder):
            raise PermissionError(
                "in a user namespace the job could not change the files of the working folder's owner"
            )
    # Without this, the mounts that follow would show outside this process too.
    _mount("/", flags=MS_REC | MS_PRIVATE)

    root = NewRoot(scratch, is_privileged)
    root.cover("/")
    real_folders = [os.path.realpath(folder) for folder in usually_written]
    # Outer folders come first, because a later mount hides the earlier ones below it.
    for folder in sorted(real_folders, key=len):
        is_surely_writable = is_privileged and os.access(root.place_of(folder), os.W_OK)
        if os.access(folder, os.W_OK) and not is_surely_writable:
            root.make_writable(folder)
    for folder in shared:
        root.bind(folder)

    os.chroot(root.path)
    os.chdir(working_folder)
    if was_writable and not os.access(working_folder, os.W_OK):
        raise PermissionError("the working folder's file system takes no overlay")


def _try_plain_mount_namespace() -> bool:
    """Only root can do this."""
    return bool(_libc().unshare(CLONE_NEWNS) == 0)


def _enter_user_namespace() -> None:
    """Inside it any user may mount. The job keeps its own user and group."""
    user = os.geteuid()
    group = os.getegid()
    _raise_on_failure(_libc().unshare(CLONE_NEWUSER | CLONE_NEWNS), "unshare")
    settings = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in settings.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _mount(
    target: str, source: str | None = None, file_system: str | None = None, flags: int = 0, options: str | None = None
) -> None:
    result = _libc().mount(
        _c_string(source), _c_string(target), _c_string(file_system), ctypes.c_ulong(flags), _c_string(options)
    )
    _raise_on_failure(result, target)


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _c_string(text: str | None) -> bytes | None:
    return None if text is None else os.fsencode(text)


def _raise_on_failure(result: int, subject: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), subject)


def _mount_points() -> list[str]:
    # These count even if they are not mounts, because they must never lie under an overlay.
    points = {*KERNEL_FOLDERS, SOCKETS}
    with open("/proc/self/mountinfo", "rb") as table:
        for line in table:
            escaped = line.split()[MOUNT_POINT_COLUMN]
            # The table writes some bytes in octal, such as a space as \040.
            point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
            points.add(os.fsdecode(point))
    return sorted(points)


def _is_below(path: str, folder: str) -> bool:
    return path != folder and os.path.commonpath([path, folder]) == folder


def _is_ours(path: str) -> bool:
    status = os.stat(path)
    return status.st_uid == os.geteuid() and status.st_gid == os.getegid()


def main(folders_as_json: str, *command: str) -> None:
    scratch, *shared = json.loads(folders_as_json)
    try:
        enter_new_root(scratch, shared)
        if command:
            # Python ignores SIGPIPE, and the command would inherit that.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.execvp(command[0], command)
    except OSError as error:
        print(f"ERROR: devcompat cannot start the job under an overlay: {error}", file=sys.stderr)
        sys.exit(COULD_NOT_START)


if __name__ == "__main__":
    main(*sys.argv[1:])
