"""Copies a kernel, the functions that it calls and the constants that it reads into one module.

That module imports only Triton and Python's own library. So a worker compiles it without the application or PyTorch.
"""

from __future__ import annotations

import ast
import importlib
import math
import sys
import sysconfig
from types import ModuleType
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITCallable, JITFunction

from tunefleet.triton._settings import UnsupportedError

HEADER = "import triton\nimport triton.language\n"


def is_everywhere(module_name: str) -> bool:
    """Whether each worker that has Triton has this module too."""
    if module_name.partition(".")[0] == "triton":
        return True
    module = sys.modules.get(module_name)
    path = getattr(module, "__file__", None)
    is_in_library = bool(path) and str(path).startswith(sysconfig.get_path("stdlib")) and "-packages" not in str(path)
    return module_name in sys.builtin_module_names or is_in_library


class Bundle:
    """The module, which grows as functions are added to it."""

    def __init__(self, kernel: JITFunction) -> None:
        self._imports: set[str] = set()
        self._definitions: list[str] = []
        self._names: dict[int, str] = {}
        # An object's id is its own only while it lives.
        self._kept_alive: list[Any] = []
        self._taken: set[str] = set()
        self.kernel_name = self._function(kernel)

    def text(self) -> str:
        imports = "".join(f"import {name}\n" for name in sorted(self._imports))
        return "\n\n".join([HEADER + imports, *self._definitions])

    def constant(self, value: Any) -> str:
        """An expression that gives this value inside the module."""
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if type(value) in (tuple, list):
            items = "".join(f"{self.constant(item)}, " for item in value)
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if isinstance(value, tl.constexpr):
            return f"triton.language.constexpr({self.constant(value.value)})"
        if type(value) is tl.dtype:
            return f"triton.language.dtype({value.name!r})"
        if isinstance(value, ModuleType) and is_everywhere(value.__name__):
            self._imports.add(value.__name__)
            return value.__name__
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
        if module and name and is_everywhere(module) and getattr(importlib.import_module(module), name, None) is value:
            self._imports.add(module)
            return f"{module}.{name}"
        if isinstance(value, JITCallable):
            return self._function(value)
        raise UnsupportedError(f"it uses {value!r:.80}, which cannot be copied to a compiler")

    def _function(self, function: JITCallable) -> str:
        """Adds a jitted function, and returns its name in the module."""
        if id(function) in self._names:
            return self._names[id(function)]
        if isinstance(function, JITFunction) and function.is_gluon():
            raise UnsupportedError("it is written in Gluon")
        definition = function.parse().body[0]
        local_names = {
            node.id for node in ast.walk(definition) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        local_names |= {node.arg for node in ast.walk(definition) if isinstance(node, ast.arg)}
        name = definition.name = self._names[id(function)] = self._claim(function.__name__)
        self._kept_alive.append(function)

        # Annotations and defaults were evaluated when the function was defined, and their names may be gone by now.
        parameters = function.signature.parameters
        for argument in ast.walk(definition.args):
            if isinstance(argument, ast.arg):
                argument.annotation = self._annotation(function, argument.arg)
        defaults = [own.default for own in parameters.values() if own.default is not own.empty]
        definition.args.defaults = [ast.Name(self.constant(default)) for default in defaults]
        definition.returns = None
        rewriter = GlobalsRewriter(self, function.get_capture_scope(), local_names)
        definition.body = [rewriter.visit(statement) for statement in definition.body]
        if isinstance(function, JITFunction):
            decorator = f"triton.jit(noinline={function.noinline}, debug={function.debug})"
        else:
            decorator = "triton.constexpr_function"
        self._definitions.append(f"@{decorator}\n{ast.unparse(definition)}\n")
        return name

    def _annotation(self, function: JITCallable, name: str) -> ast.expr | None:
        """Only whether a parameter is a constant counts here, since the signature brings the types."""
        parameters = getattr(function, "params", [])
        is_constant = any(own.name == name and own.is_constexpr for own in parameters)
        return ast.Name("triton.language.constexpr") if is_constant else None

    def global_name(self, name: str, value: Any) -> str:
        """The name in the module of what a function knows as `name`."""
        expression = self.constant(value)
        is_reference = isinstance(value, (ModuleType, JITCallable)) or (
            callable(value) and not isinstance(value, tl.constexpr)
        )
        if is_reference:
            return expression
        # Triton lets a kernel read a constant, where it would not let it make one.
        if id(value) not in self._names:
            self._names[id(value)] = self._claim(name)
            self._kept_alive.append(value)
            self._definitions.append(f"{self._names[id(value)]} = {expression}\n")
        return self._names[id(value)]

    def _claim(self, wanted: str) -> str:
        """The prefix keeps a copy from being hidden by a variable, or from hiding one of Python's own names."""
        name = f"tf_{wanted}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


class GlobalsRewriter(ast.NodeTransformer):
    """Replaces each name from outside a function by that of its copy in the bundle."""

    def __init__(self, bundle: Bundle, scope: dict[str, Any], local_names: set[str]) -> None:
        self._bundle = bundle
        self._scope = scope
        self._local_names = local_names

    def _resolve(self, node: ast.expr) -> list[Any]:
        """What a name, or a member of an application's module, stands for. The list is empty if it is neither."""
        if isinstance(node, ast.Name):
            return [self._scope[node.id]] if node.id in self._scope and node.id not in self._local_names else []
        if isinstance(node, ast.Attribute):
            owners = [owner for owner in self._resolve(node.value) if isinstance(owner, ModuleType)]
            return [getattr(owner, node.attr) for owner in owners if not is_everywhere(owner.__name__)]
        return []

    def visit_Name(self, node: ast.Name) -> ast.AST:
        found = self._resolve(node)
        return ast.Name(self._bundle.global_name(node.id, found[0])) if found else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        found = self._resolve(node)
        return ast.Name(self._bundle.global_name(node.attr, found[0])) if found else self.generic_visit(node)
