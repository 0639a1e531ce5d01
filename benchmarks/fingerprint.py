"""Names what produced a result: its settings, and the project's code that it can reach.

Code is read from the source, one top-level definition at a time, by following the names that each
uses. Comments, docstrings, layout, annotations, error messages and the file that a definition
lives in count for nothing. Other libraries count by name only, so every machine agrees.
"""

import ast
import collections
import dataclasses
import functools
import hashlib
import importlib.util
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

PROJECT = ("benchmarks", "optax_adasecant")

_IMMATERIAL_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}


def fingerprint(*parts: Any, ignoring: tuple[str, ...] = ()) -> str:
    """A short hash of top-level functions and classes, partials of them, and plain settings.

    Args:
      parts: Any nesting of those in lists, dictionaries and dataclasses.
      ignoring: Packages whose code is left out.
    """

    def describe(part: Any) -> Any:
        if isinstance(part, functools.partial):
            return [part.func, part.args, part.keywords]
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            return vars(part)
        part = inspect.unwrap(part)
        if not (inspect.isfunction(part) or inspect.isclass(part)) or "<" in part.__qualname__:
            raise TypeError(f"{part!r} is not a setting, nor a top-level function or class")
        name = _Name(part.__module__, (part.__qualname__.split(".")[0],))
        return [part.__qualname__, *_reachable_code(name, ignoring)]

    text = json.dumps(parts, default=describe, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class _Name(NamedTuple):
    module: str
    attributes: tuple[str, ...]


class _Module(NamedTuple):
    definitions: dict[str, list[ast.stmt]]
    imports: dict[str, _Name]
    is_package: bool


@functools.cache
def _reachable_code(start: _Name, ignoring: tuple[str, ...]) -> list[str]:
    code, seen, waiting = set(), set(), [start]
    while waiting:
        module, attributes = name = waiting.pop()
        if name in seen or any(f"{module}.".startswith(f"{x}.") for x in ignoring):
            continue
        seen.add(name)
        if module.split(".")[0] not in PROJECT:
            code.add(attributes[-1] if name == start else ".".join([module, *attributes]))
            continue
        source = _read(module)
        if not attributes:  # The module itself is handed around, so all of it may be used.
            waiting += (_Name(module, (x,)) for x in source.definitions)
            continue
        first, rest = attributes[0], attributes[1:]
        for statement in source.definitions.get(first, []):
            code.add(json.dumps(_essence(statement)))
            waiting += (_Name(module, x) for x in _names_used(statement, frozenset()))
        if origin := source.imports.get(first):
            waiting.append(_Name(origin.module, origin.attributes + rest))
        if source.is_package and importlib.util.find_spec(f"{module}.{first}"):
            waiting.append(_Name(f"{module}.{first}", rest))
    return sorted(code)


@functools.cache
def _read(module: str) -> _Module:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"no source for {module}")
    tree = ast.parse(Path(spec.origin).read_bytes())
    definitions = collections.defaultdict(list)
    for statement in tree.body:
        for name in _names_defined(statement):
            definitions[name].append(statement)
    imports = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), spec.parent
            )
            imports |= {x.asname or x.name: _Name(origin, (x.name,)) for x in node.names}
        elif isinstance(node, ast.Import):
            for x in node.names:
                bound = x.name if x.asname else x.name.split(".")[0]
                imports[x.asname or bound] = _Name(bound, ())
    return _Module(definitions, imports, spec.submodule_search_locations is not None)


def _names_defined(statement: ast.stmt) -> set[str]:
    """A statement that binds no name, such as `TABLE[key] = x`, belongs to all that it mentions."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return {x.id for x in names if isinstance(x.ctx, ast.Store)} or {x.id for x in names}


def _fields(node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
    """The fields that bear on a result. Empty ones are dropped: they vary by Python version."""
    if isinstance(node, ast.Raise):
        return
    for field, value in ast.iter_fields(node):
        values = value if isinstance(value, list) else [] if value is None else [value]
        values = [
            x for x in values if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))
        ]
        if values and field not in _IMMATERIAL_FIELDS:
            yield field, values


def _essence(node: Any) -> Any:
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.AnnAssign) and node.value:
        node = ast.Assign([node.target], node.value)
    return [type(node).__name__, {field: [*map(_essence, x)] for field, x in _fields(node)}]


def _names_used(node: Any, arguments: frozenset[str]) -> Iterator[tuple[str, ...]]:
    """Each name with the attributes taken of it, unless it is an enclosing function's argument."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        if node.id not in arguments:
            yield (node.id, *attributes)
    elif isinstance(node, ast.AST):
        inner = arguments
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            inner |= {x.arg for x in ast.iter_child_nodes(node.args) if isinstance(x, ast.arg)}
        for field, values in _fields(node):
            for value in values:
                yield from _names_used(value, inner if field == "body" else arguments)
