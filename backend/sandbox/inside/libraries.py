"""A script that prints the shared libraries behind this interpreter and its standard library."""

import contextlib
import ctypes
import os
import sys

# Windows, terminals and system databases: of no use here, and each library costs a mount.
_LEFT_OUT = ("_tkinter", "_curses", "readline", "nis", "_dbm", "_gdbm", "_crypt", "_test", "_ctypes_test")


class _Loaded(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("path", ctypes.c_char_p))


def main() -> None:
    folders = [folder for folder in sys.path if folder.endswith("lib-dynload") and os.path.isdir(folder)]
    modules = [
        entry.path
        for folder in folders
        for entry in os.scandir(folder)
        if not entry.name.startswith(_LEFT_OUT)
    ]
    for path in [*modules, "libgcc_s.so.1"]:  # The C library loads the last when a thread is ended.
        with contextlib.suppress(OSError):
            ctypes.CDLL(path)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Loaded), ctypes.c_size_t, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def show(loaded: "ctypes._Pointer[_Loaded]", _size: int, _context: int) -> int:
        path = os.fsdecode(loaded.contents.path or b"")
        if os.path.isabs(path) and path not in modules:
            print(path)
        return 0

    ctypes.CDLL(None).dl_iterate_phdr(show, None)


if __name__ == "__main__":
    main()
