"""After an edit: the files whose conditions may have changed. If no file that rests on the edited one mentions a name
whose meaning the edit can alter, it is the only one. Otherwise so are those, and all that rest on them in turn."""

import ast
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping

from whyoff.source.conditions import Found
from whyoff.source.evaluator import scopes
from whyoff.source.files import DEFINITIONS, File, statements, words_of
from whyoff.source.index import Index

Marks = dict[int, list[str]]
"""For one file: the checksum of each definition's text, and the names through which it can be reached."""
_ANY = "*"
"""Among names: any name at all, as a star import or a module's `__getattr__` gives."""
_CHANGED = re.compile(r"(?m)^\s*(\w+)[.\[]|import (\*)")
_WRITTEN = re.compile(r"\.(\w+)(?:: [^=\n]+)? ?[-+|&]?=(?!=)|(?:def |setattr\([^,]*,\W*)(\w+)")


def _without_tail(text: str) -> str:
    """A function's text runs on through the blank lines and comments after it."""
    while (parts := text.rstrip().rpartition("\n"))[2].lstrip().startswith("#"):
        text = parts[0]
    return text.rstrip()


def _pieces(file: File, body: list[ast.stmt], owner: str = "") -> Iterator[tuple[str, list[str]]]:
    """The text of each definition and outermost statement, with the names that it bears on."""
    for statement in body:
        text = " ".join(map(file.text_of, getattr(statement, "decorator_list", ())))
        if isinstance(statement, ast.ClassDef):
            text += " ".join([statement.name, *map(ast.unparse, (*statement.bases, *statement.keywords))])
            names = [*words_of(text)]  # an answer may rest on a base having no subclass
            yield from _pieces(file, statement.body, statement.name)
        elif isinstance(statement, DEFINITIONS):
            text += _without_tail(file.text_of(statement))
            declared = re.findall(r"global (.*)", text) if "global " in text else ()
            names = [statement.name, *words_of(" ".join(declared))]
        else:
            text += file.text_of(statement)
            names = [name for each in statements([statement]) for name in scopes.bound_by(each)]
            names += ["".join(each) for each in _CHANGED.findall(text)]
        special = [owner] if owner else [_ANY] * ("__getattr__" in names)
        yield f"{owner} {text}", [*special, *(each for each in names if not each.startswith("__"))]


def _mark(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def marks_of(file: File) -> Marks:
    return {_mark(text): names for text, names in _pieces(file, file.tree.body)}


def _altered(file: File | None, before: Marks | None) -> tuple[set[str], set[str]]:
    """The names whose meaning may have changed, and those that the changed text stores or defines."""
    pieces, old = list(_pieces(file, file.tree.body)) if file else [], before or {}
    now = {_mark(text): names for text, names in pieces}
    names = {name for mark in now.keys() ^ old.keys() for name in (now if mark in now else old)[mark]}
    written = {"".join(each) for text, _ in pieces if _mark(text) not in old for each in _WRITTEN.findall(text)} | names
    mentions, size = [(words_of(text), own) for text, own in pieces], -1
    while size != len(names):
        size = len(names)
        names |= {name for words, own in mentions if not words.isdisjoint(names) for name in own}
    return names | ({_ANY} if before is None else set()), written


def stale_files(index: Index, changed: set[str], found: Mapping[str, Found], marks: Mapping[str, Marks]) -> set[str]:
    users: dict[str, list[str]] = defaultdict(list)
    for path, each in found.items():
        for other in each.rests_on:
            users[other].append(path)
    waiting: list[str] = []
    for path in changed:
        names, written = _altered(index.file(path) if path in index.stamps else None, marks.get(path))
        waiting += [user for name in written for user in users[name]]
        for user in {*users[path], *users[path.replace("/__init__.py", ".py")]} - changed:
            passes_all = any(_ANY in each for each in marks.get(user, {}).values())
            waiting += [user] if passes_all or _ANY in names or not names.isdisjoint(index.words(user)) else []
    stale = set(changed)
    while waiting:
        if (path := waiting.pop()) not in stale:
            stale.add(path)
            waiting += users[path]
    for path, each in found.items():  # a capability that is passed names its function by line
        stale |= {path} if any(feed.place and feed.place[0] in changed for feed in each.feeds) else set()
    for feed in [feed for path in stale if path in found for feed in found[path].feeds]:
        stale.update([feed.place[0]] if feed.place else index.having(feed.name))
    return stale
