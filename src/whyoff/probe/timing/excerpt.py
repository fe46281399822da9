"""Runs only those top-level statements of an engine that a wanted function turns out to use.

Importing an engine takes longer than the whole search, needs its compiled extensions, and touches the GPU, after which
a process cannot fork. Here a module starts empty, and a name is defined from its source when it is first asked for.
"""

import __future__

import ast
import contextlib
import importlib
import importlib.machinery
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

Substitute = Callable[[str], Any]
"""Gives our own value for a name of the engine's, or None."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def _read_at_once(node: ast.AST) -> Iterator[str]:
    """The names that are read past `__missing__`: by a class body, and by Triton as it compiles a function."""
    if isinstance(node, _FUNCTIONS):
        if any("jit" in ast.unparse(each) for each in node.decorator_list):
            yield from (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        children: list[Any] = [*node.decorator_list, *node.args.defaults]
    else:
        children = list(ast.iter_child_nodes(node))
    yield from [node.id] if isinstance(node, ast.Name) else (name for each in children for name in _read_at_once(each))


def _one_name_each(statement: ast.stmt) -> list[ast.stmt]:
    if not isinstance(statement, ast.ImportFrom):
        return [statement]
    narrowed = [ast.ImportFrom(statement.module, [each], statement.level) for each in statement.names]
    return [ast.copy_location(each, statement) for each in narrowed]


class _Names(dict[str, Any]):
    def __init__(self, module: str, path: str, substitute: Substitute) -> None:
        package = module if path.endswith("__init__.py") else module.rpartition(".")[0]
        super().__init__(__name__=module, __package__=package, __file__=path)
        self.substitute = substitute
        self.pending: dict[str, list[ast.stmt]] | None = None
        self.starred: list[str] = []
        self.failures: dict[str, Exception] = {}
        self.begun: set[ast.stmt] = set()
        """A statement runs once, however many names it binds."""

    def _statements(self, name: str) -> list[ast.stmt]:
        if self.pending is None:
            self.pending, body = {}, []
            with contextlib.suppress(FileNotFoundError), open(self["__file__"], "rb") as file:
                body = ast.parse(file.read()).body
            for statement in (each for whole in body for each in _one_name_each(whole)):
                if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                    self.starred.append("." * statement.level + (statement.module or ""))
                for bound in set(_bound_by(statement)):
                    self.pending.setdefault(bound, []).append(statement)
        return self.pending.pop(name, [])

    def __missing__(self, name: str) -> Any:
        if (ours := self.substitute(name)) is not None:
            return self.setdefault(name, ours)
        if name in self.failures:
            raise self.failures[name]
        for statement in self._statements(name):
            if statement in self.begun:
                continue
            self.begun.add(statement)
            for needed in set(_read_at_once(statement)):
                with contextlib.suppress(Exception):  # if it is really needed, the statement fails below
                    self[needed]
            flags = __future__.annotations.compiler_flag
            try:
                exec(compile(ast.Module([statement], []), self["__file__"], "exec", flags), self)
            except Exception as error:
                self.failures |= dict.fromkeys(_bound_by(statement), error)
                raise
        if name in self:
            return self[name]
        for module in self.starred:
            with contextlib.suppress(AttributeError):
                return getattr(importlib.import_module(module, self["__package__"]), name)
        raise KeyError(name)


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        names = vars(self).get("_names")
        if names is not None and not name.startswith("__"):
            with contextlib.suppress(KeyError):
                return names[name]
            with contextlib.suppress(KeyError):
                return names["__getattr__"](name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class Excerpts:
    """An import hook for one package."""

    def __init__(self, root: str, package: str, substitute: Substitute) -> None:
        self.root, self.package, self.substitute = root, package, substitute
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: Any) -> Any:
        place = os.path.join(self.root, *name.split("."))
        if name.partition(".")[0] != self.package or not (os.path.isdir(place) or os.path.isfile(f"{place}.py")):
            return None
        origin = f"{place}.py" if os.path.isfile(f"{place}.py") else os.path.join(place, "__init__.py")
        return importlib.machinery.ModuleSpec(name, self, origin=origin, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        module = _Module(spec.name)
        vars(module)["_names"] = _Names(spec.name, str(spec.origin), self.substitute)
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass
