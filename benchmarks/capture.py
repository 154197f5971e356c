"""Reads a Kernel Launcher capture with plain numeric arguments, without any of tunefleet's code."""

import gzip
import itertools
import json
import operator
from pathlib import Path
from typing import Any

import numpy as np

Config = dict[str, Any]
DTYPES = {"int": np.int32, "float": np.float32, "double": np.float64}
OPERATORS: dict[str, Any] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt, "<=": operator.le,
    ">=": operator.ge, "&&": lambda a, b: a and b, "||": lambda a, b: a or b,
    "device_attribute": {"MAX_THREADS_PER_BLOCK": 1024, "MULTIPROCESSOR_COUNT": 132}.__getitem__,
}  # fmt: skip


class Capture:
    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.json = json.loads(path.read_text())
        self.kernel, self.arguments = self.json["kernel"], self.json["arguments"]
        self.parameters = {own["name"]: own["values"] for own in self.json["config_space"]["parameters"]}
        self.source = (self.folder / self.kernel["file"]).read_text()
        self.name = self.kernel["name"]
        if self.kernel["template_args"]:
            self.name += f"<{','.join(self.kernel['template_args'])}>"

    def evaluate(self, node: Any, config: Config) -> Any:
        if not isinstance(node, dict):
            return node
        operands = [self.evaluate(operand, config) for operand in node["operands"]]
        lookup = {"parameter": config, "problem_size": self.json["problem_size"]}.get(node["operator"])
        return OPERATORS[node["operator"]](*operands) if lookup is None else lookup[operands[0]]

    def configs(self) -> list[Config]:
        every = (dict(zip(self.parameters, values)) for values in itertools.product(*self.parameters.values()))
        return [own for own in every if all(self.evaluate(r, own) for r in self.json["config_space"]["restrictions"])]

    def load(self, argument: Any, field: str) -> Any:
        dtype = DTYPES[argument["type"].rstrip("*").split()[0]]
        if argument["kind"] == "scalar":
            return np.frombuffer(bytes(argument["data"]), dtype)[0]
        path = self.folder / argument[field]
        data = path.read_bytes()
        return np.frombuffer(gzip.decompress(data) if path.suffix == ".gz" else data, dtype).copy()
