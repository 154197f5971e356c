"""Kernel Tuner's strategies. Each attribute of this module, such as `minimize`, stands for the strategy of its name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tunefleet._errors import InputError
from tunefleet._session import warn

EQUIVALENTS = {
    "brute_force": "exhaustive",
    "random_sample": "random",
    "bayes_opt": "bayes",
    "genetic_algorithm": "genetic",
    "simulated_annealing": "annealing",
    "pso": "pso",
}
# Bayesian optimisation runs in the place of these.
OTHERS = [
    "adaptive_tabu_greywolf",
    "basinhopping",
    "diff_evo",
    "dual_annealing",
    "firefly_algorithm",
    "greedy_ils",
    "greedy_mls",
    "hybrid_vndx",
    "minimize",
    "mls",
    "ordered_greedy_mls",
    "pyatf_strategies",
    "skopt",
]
DEFAULT_MAX_FEVALS = 100
DEFAULT_FRACTION = 0.1


def __getattr__(name: str) -> str:
    if name in EQUIVALENTS or name in OTHERS:
        return name
    raise AttributeError(f"there is no strategy `{name}`")


def search_options(strategy: object, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """tunefleet's options for a strategy and its budget."""
    name = strategy or "brute_force"
    if not isinstance(name, str):
        raise InputError("`strategy` cannot be an object of your own; make it a searcher for tunefleet.tune")
    if name in OTHERS:
        warn(f"tunefleet lacks the strategy `{name}`, so `bayes_opt` runs in its place")
    elif name not in EQUIVALENTS:
        raise InputError(f"`strategy`: there is no `{name}`; there are {', '.join([*EQUIVALENTS, *OTHERS])}")
    budget = dict(given or {})
    options = {
        "strategy": EQUIVALENTS.get(name, "bayes"),
        "max_evals": budget.pop("max_fevals", None),
        "time": budget.pop("time_limit", None),
    }
    if name == "random_sample":
        options["fraction"] = budget.pop("fraction", DEFAULT_FRACTION if options["max_evals"] is None else None)
    elif name != "brute_force" and options["max_evals"] is None and options["time"] is None:
        options["max_evals"] = DEFAULT_MAX_FEVALS
    if budget:
        raise InputError(f"`strategy_options`: tunefleet's strategies have no option {', '.join(map(repr, budget))}")
    return options
