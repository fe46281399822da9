"""What can be read off a compiled library without loading it. Both sides of the pipe need it."""

import mmap
import os


def is_compiled(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def signatures(path: str) -> bytes:
    """The strings in a file that declare a torch operator, such as `name(int x) -> bool`, each after a zero byte."""
    found = []
    if os.path.getsize(path):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            for arrow in (b") -> ", b")-> ", b") ->(", b")->("):
                end = 0
                while (at := content.find(arrow, end)) >= 0:
                    start, end = content.rfind(b"\0", max(at - 4000, 0), at) + 1, at + len(arrow)
                    if start and (text := content[start:end]).isascii():
                        found.append(b"\0" + text)
    return b"".join(found)
