"""Follows a shell script without running anything.

tree-sitter gives the statements. Words are cut from the text, since its grammar splits some that a shell does not.
Where a condition cannot be decided, both ways are followed, and a variable on which they disagree becomes a gap.
"""

import glob
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from whyoff.errors import InputError
from whyoff.launch.deployment import conditions, programs
from whyoff.launch.deployment.context import text_of
from whyoff.launch.deployment.expansion import Scope
from whyoff.launch.deployment.gaps import MARKER, gap, spelt
from whyoff.launch.deployment.words import ASSIGNMENT, Unclosed, all_words, command_at

Truth = bool | None
_SIMPLE = ("command", "variable_assignment", "variable_assignments", "declaration_command", "unset_command")
_DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
_SPACE_AFTER_BACKSLASH = re.compile(r"(?<= \\)[ \t]+$", re.MULTILINE)
_COMMENT_IN_BACKTICKS = re.compile(r"`#[^`\n]*`")


class _Leaves(Exception):
    """Its argument is `exit`, `return`, `break` or `continue`."""


class Script:
    def __init__(self, text: str, scope: Scope, name: str, functions: "dict[str, Callable[[], Truth]] | None" = None):
        self.scope, self.name, self.functions = scope, name, {} if functions is None else functions
        if stray := _SPACE_AFTER_BACKSLASH.search(text):
            line = text.count("\n", 0, stray.start()) + 1
            self._note(f"Line {line} of {name} has a space after its backslash. Remove it: a shell stops there.")
        text = _COMMENT_IN_BACKTICKS.sub("", _SPACE_AFTER_BACKSLASH.sub("", text))
        self.text = re.sub(r"(?m)^\$ ", "", text).rstrip().removesuffix("\\") + "\n"

    def follow(self, is_sourced: bool = False) -> None:
        # One byte for each character, so that the tree's positions are the text's.
        tree = Parser(Language(tree_sitter_bash.language())).parse(self.text.encode("ascii", "replace"))
        try:
            self._all(tree.root_node.children if not tree.root_node.is_error else [tree.root_node])
        except _Leaves as leaving:
            if is_sourced and leaving.args[0] == "exit":
                raise
        except Unclosed as error:
            raise InputError(f"{self.name} has a quote or bracket that is never closed.") from error

    def _note(self, text: str) -> None:
        self.scope.site = replace(self.scope.site, notes=(*self.scope.site.notes, text))

    def _source(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]

    def _line(self, node: Node) -> int:
        return node.start_point[0] + 1

    def _all(self, nodes: Sequence[Node]) -> Truth:
        truth: Truth = True
        for node in nodes:
            if node.is_missing or node.is_error:
                raise InputError(
                    f"Cannot read line {self._line(node)} of {self.name} as shell. Check it with `bash -n`."
                )
            if node.is_named and node.type != "comment":
                truth = self._run(node)
        return truth

    def _run(self, node: Node) -> Truth:
        self.scope.reading.step()
        if node.type in _SIMPLE:
            truth, position = None, node.start_byte
            while position < node.end_byte:
                words, position = command_at(self.text, position)
                truth = self._command(words, node) if words else truth
            return truth
        handler: Callable[[Node], Truth] | None = getattr(self, f"_{node.type}", None)
        return handler(node) if handler else None

    def _fork(self, node: Node, *ways: Callable[[], object]) -> None:
        scope, before, ends, leaving = self.scope, self.scope.copy(), [], None
        for way in ways:
            scope.values, scope.exported, scope.site = dict(before.values), dict(before.exported), before.site
            try:
                way()
                ends.append(scope.copy())
            except _Leaves as left:
                leaving = left
                ends += [scope.copy()] * (left.args[0] != "exit")
        if leaving and not ends:
            raise leaving
        scope.values, scope.site = {}, ends[0].site
        scope.exported = {name: None for end in ends for name in end.exported}
        for name in dict.fromkeys(name for end in ends for name in end.values):
            first = ends[0].values.get(name, [])
            agreed = all(end.values.get(name) == first for end in ends)
            scope.values[name] = first if agreed else [gap(name, f"depends on how line {self._line(node)} goes")]

    def _choose(self, node: Node, truth: Truth, then: Callable[[], Truth], otherwise: Callable[[], Truth]) -> Truth:
        if truth is not None:
            return then() if truth else otherwise()
        self._fork(node, then, otherwise)
        return None

    def _list(self, node: Node) -> Truth:
        truth, rest = self._all(node.children[:1]), partial(self._all, node.children[2:])
        if node.children[1].type == "&&":
            return self._choose(node, truth, rest, lambda: False)
        return self._choose(node, truth, lambda: True, rest)

    def _branches(self, node: Node, parts: Sequence[Node]) -> Truth:
        then = next((index for index, each in enumerate(parts) if each.type == "then"), None)
        if then is None:
            return self._all(parts)
        end = next((index for index, each in enumerate(parts) if each.type.endswith("_clause")), len(parts))
        rest = [*parts[end].children, *parts[end + 1 :]] if parts[end:] else []
        body = partial(self._all, parts[then:end])
        return self._choose(node, self._all(parts[:then]), body, partial(self._branches, node, rest))

    def _if_statement(self, node: Node) -> Truth:
        return self._branches(node, node.children)

    def _cases(self, value: str, items: Sequence[Node]) -> Truth:
        if not items:
            return True
        head = next((each for each in items[0].children if each.type == ")"), items[0])
        patterns = all_words(self.text[items[0].start_byte : head.start_byte])
        truth = conditions.either(each == "*" or conditions.matches(value, self._pattern(each)) for each in patterns)
        body = [each for each in items[0].children if each.start_byte > head.start_byte]
        return self._choose(items[0], truth, partial(self._all, body), partial(self._cases, value, items[1:]))

    def _case_statement(self, node: Node) -> Truth:
        value = self.scope.text(self._source(node.named_children[0]))
        return self._cases(value, [each for each in node.children if each.type == "case_item"])

    def _pattern(self, raw: str) -> str:
        return glob.escape(self.scope.text(raw)) if re.fullmatch(r""""[^"]*"|'[^']*'""", raw) else self.scope.text(raw)

    def _test_command(self, node: Node) -> Truth:
        opener = node.children[0].type
        raws = all_words(re.sub(r"&&|\|\||(?<=\s)[()<>](?=\s)", r" '\g<0>' ", self._source(node)))[1:-1]
        words = [
            self._pattern(raw) if opener == "[[" and before in ("=", "==", "!=") else self.scope.text(raw)
            for before, raw in zip(["", *raws], raws, strict=False)
        ]
        return conditions.holds(words, opener == "[[") if opener != "((" else None

    def _negated_command(self, node: Node) -> Truth:
        return conditions.negated(self._all(node.children))

    def _compound_statement(self, node: Node) -> Truth:
        if node.children[0].type != "((":
            return self._all(node.children)
        for name in re.findall(r"(\w+)\s*(?:[-+*/]?=(?!=)|\+\+|--)", self._source(node)):
            self.scope.values[name] = [gap(name, f"is worked out in line {self._line(node)}")]
        return None

    def _subshell(self, node: Node) -> Truth:
        inner = Script("", self.scope.copy(), self.name, self.functions)
        inner.text = self.text
        try:
            return inner._all(node.children)
        except _Leaves:
            return None

    def _pipeline(self, node: Node) -> Truth:
        self._all(node.children)
        return None

    def _redirected_statement(self, node: Node) -> Truth:
        return self._all(node.children[:1])

    def _function_definition(self, node: Node) -> Truth:
        self.functions[self._source(node.named_children[0])] = partial(self._all, node.children_by_field_name("body"))
        return True

    def _turn(self, node: Node) -> bool:
        """One turn of a loop, and whether another may follow."""
        try:
            self._all([part for body in node.children_by_field_name("body") for part in body.children])
        except _Leaves as leaving:
            if leaving.args[0] in ("exit", "return"):
                raise
            return bool(leaving.args[0] == "continue")
        return True

    def _for_statement(self, node: Node) -> Truth:
        name, values = self._source(node.named_children[0]), node.children_by_field_name("value")
        raws = all_words(self.text[values[0].start_byte : values[-1].end_byte]) if values else ['"$@"']
        for value in self.scope.fields(*raws):
            is_open = MARKER.search(value) or "*" in value
            self.scope.values[name] = [
                gap(name, f"changes in the loop of line {self._line(node)}") if is_open else value
            ]
            if not self._turn(node):
                break
        return None

    def _c_style_for_statement(self, node: Node) -> Truth:
        for name in re.findall(r"\(\(\s*(\w+)", self._source(node))[:1]:
            self.scope.values[name] = [gap(name, f"changes in the loop of line {self._line(node)}")]
        self._turn(node)
        return None

    def _while_statement(self, node: Node) -> Truth:
        while True:
            truth, before = self._all(node.children[:-1]), self.scope.values.get("@")
            truth = conditions.negated(truth) if node.children[0].type == "until" else truth
            goes_on = self._choose(node, truth, partial(self._turn, node), lambda: False)
            # Only a loop over the script's arguments is followed to its end; one turn stands for any other.
            if not goes_on or self.scope.values.get("@") == before:
                return None

    def _command(self, raws: list[str], node: Node) -> Truth:
        count = next((index for index, raw in enumerate(raws) if not ASSIGNMENT.fullmatch(raw)), len(raws))
        if count < len(raws) and raws[count] in _DECLARATIONS:
            return self._declare(raws[count], raws[count + 1 :])
        words = self.scope.fields(*raws[count:])
        scope = self.scope.copy() if count and words else self.scope
        for raw in raws[:count]:
            scope.assign(raw, export=bool(words))
        if not words:
            return None if "$(" in "".join(raws) else True
        if words[0].startswith("--") and self.scope.reading.starts:
            last, flag = self.scope.reading.starts.pop(), words[0].partition("=")[0]
            note = (
                f"The server never gets {flag} (line {self._line(node)} of {self.name}): a comment, an empty line or "
                "a missing backslash ends its command earlier."
            )
            self.scope.reading.starts.append(replace(last, site=replace(last.site, notes=(*last.site.notes, note))))
            return None
        if words[0] in self.functions:
            return self._call(self.functions[words[0]], words[1:], scope.environment() if count else {})
        return self._builtin(words, scope, node)

    def _declare(self, how: str, raws: list[str]) -> Truth:
        exports = (how == "export" and "-n" not in raws) or any(re.fullmatch(r"-\w*x\w*", raw) for raw in raws)
        for raw in raws:
            if ASSIGNMENT.fullmatch(raw):
                self.scope.assign(raw, exports)
                continue
            for word in self.scope.fields(raw) if exports else ():
                name, given, value = word.partition("=")
                if MARKER.search(name):
                    self._note(
                        f"Some variables that {self.name} exports come from running a command, and are left out."
                    )
                elif name.isidentifier():
                    self.scope.values |= {name: [value]} if given else {}
                    self.scope.exported[name] = None
        return True

    def _call(self, function: Callable[[], Truth], arguments: list[str], variables: dict[str, str]) -> Truth:
        scope, outer = self.scope, self.scope.copy()
        scope.values |= {"@": arguments} | {name: [value] for name, value in variables.items()}
        scope.exported |= dict.fromkeys(variables)
        try:
            return function()
        except _Leaves as leaving:
            if leaving.args[0] == "exit":
                raise
            return None
        finally:
            scope.values |= {name: outer.values.get(name, []) for name in ("@", *variables)}

    def _builtin(self, words: list[str], with_prefix: Scope, node: Node) -> Truth:
        scope, (program, *rest) = self.scope, words
        if program in ("exit", "return", "break", "continue"):
            if program == "exit":
                scope.reading.dead_ends.append(
                    f"It can exit at line {self._line(node)}; it may want a variable or argument."
                )
            raise _Leaves(program)
        if program in ("true", ":", "false"):
            return program != "false"
        if program in ("test", "["):
            return conditions.holds(rest[: -1 if program == "[" else None], with_patterns=False)
        if program == "cd" and rest:
            scope.site = replace(scope.site, folder=os.path.join(scope.site.folder, rest[-1]))
            return True
        if program == "unset":
            scope.values |= {name: [] for name in rest}
        elif program == "shift":
            scope.values["@"] = scope.get("@")[int(rest[0]) if rest and rest[0].isdecimal() else 1 :]
        elif program == "set":
            switches = [word[0] == "-" for word in rest if re.fullmatch(r"[-+][a-z]*a[a-z]*", word)]
            scope.exports_all = switches[-1] if switches else scope.exports_all or "allexport" in rest
            scope.values |= {"@": rest[1:]} if rest[:1] == ["--"] else {}
        elif program == "getopts" and not scope.get("@"):
            return False
        elif program in ("read", "getopts", "mapfile", "readarray", "let") or words[:2] == ["printf", "-v"]:
            names = [name for word in rest if (name := re.split(r"\W", word)[0]).isidentifier()]
            for name in names + ["OPTARG"] * (program == "getopts"):
                scope.values[name] = [gap(name, f"is read in line {self._line(node)}")]
        elif program == "eval":
            Script(" ".join(rest), with_prefix, self.name, self.functions).follow(is_sourced=True)
        elif program in ("source", ".") and rest:
            if path := programs.file_of(rest[0], scope.site, scope.reading):
                if os.path.basename(path) not in ("activate", "conda.sh"):
                    Script(text_of(path), scope, path, self.functions).follow(is_sourced=True)
            elif not re.search(r"activate$|conda\.sh$", rest[0]):
                self._note(f"{spelt(rest[0])} is not here, so the variables in it are left out.")
        else:
            site = replace(scope.site, label=scope.site.label or f"line {self._line(node)}")
            programs.follow(words, with_prefix.environment(), site, scope.reading)
            if program == "exec" and rest:
                raise _Leaves("exit")
            return None
        return True
