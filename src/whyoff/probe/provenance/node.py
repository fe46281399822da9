"""A cause as the probe builds it: a node of a graph, since many causes rest on the same condition."""

from dataclasses import dataclass, field
from typing import Any

from .trace import Fact
from .values import brief, plain

roots: list[str] = []
"""Folders that file names are given from, so that a name starts with its package."""


def relative(path: str) -> str:
    return next((path[len(root) + 1 :] for root in roots if path.startswith(root + "/")), path)


@dataclass(eq=False)
class Node:
    file: str
    line: int
    role: str
    condition: str
    value: Any = None
    statement: str | None = None
    setting: str | None = None
    comment: str | None = None
    logged: str | None = None
    facts: list[Fact] = field(default_factory=list)
    because: list["Node"] = field(default_factory=list)

    def grounds(self, everything: bool = False) -> list[Fact]:
        """The facts that the node rests on. Conditions that were merely passed count only with `everything`."""
        found: dict[str, Fact] = {}
        seen, waiting = {self}, [self]
        for node in waiting:
            found |= {
                f"{fact.kind} {fact.name}": fact for fact in node.facts if f"{fact.kind} {fact.name}" not in found
            }
            fresh = [each for each in node.because if each not in seen and (everything or node.counts(each))]
            seen.update(fresh)
            waiting += fresh
        return list(found.values())

    def counts(self, child: "Node") -> bool:
        if child.role == "skipped-write":
            return not any(each.role == "write" and each.setting == child.setting for each in self.because)
        return child.role != "passed"

    def tests_of_the_card(self) -> list["Node"]:
        """The nearest conditions below that rest on the GPU, however many variables lie between."""
        found, waiting = [], [self]
        for node in waiting:
            if not any(fact.kind == "gpu" for fact in node.grounds()):
                continue
            if node.role == "operand" and isinstance(node.value, bool):
                found.append(node)
            else:
                waiting += [each for each in node.because if node.counts(each) and each not in waiting]
        return found

    def doubt(self) -> Fact | None:
        return next((fact for fact in self.grounds() if fact.kind == "stand-in"), None)

    def export(self, depth: int, seen: set["Node"] | None = None) -> dict[str, Any]:
        """A tree, `depth` levels deep. Where it is cut, a node takes over the facts of what lay below it."""
        seen = set() if seen is None else seen
        whole = depth > 0 and self not in seen
        seen.add(self)
        facts = {(fact.kind, fact.name): fact for fact in (self.facts if whole else self.grounds())}.values()
        entries = {
            "value": brief(self.value),
            "statement": self.statement,
            "setting": self.setting,
            "comment": self.comment,
            "logged": self.logged and plain(self.logged),
            "facts": [{"kind": kind, "name": name, "value": brief(plain(value, name))} for kind, name, value in facts],
            "because": [each.export(depth - 1, seen) for each in self.because] if whole else [],
        }
        place = {"file": relative(self.file), "line": self.line, "role": self.role, "condition": self.condition}
        return place | {
            key: value for key, value in entries.items() if value is not None and (value != [] or key == "value")
        }
