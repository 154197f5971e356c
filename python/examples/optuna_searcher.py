"""Lets Optuna search the tile of a matrix transposition. The same searcher can drive a fleet, through `Fleet.submit`."""

from __future__ import annotations

from typing import Any

import numpy as np
import optuna
import tunefleet

SOURCE = """
void transpose(float* to, const float* from, int n) {
    for (int top = 0; top < n; top += tile_y)
        for (int left = 0; left < n; left += tile_x)
            for (int y = top; y < top + tile_y; y++)
                for (int x = left; x < left + tile_x; x++) to[x * n + y] = from[y * n + x];
}
"""


class OptunaSearcher:
    batch_size = 4

    def __init__(self, space: tunefleet.SearchSpace) -> None:
        self.choices: dict[str, Any] = {
            name: optuna.distributions.CategoricalDistribution(values) for name, values in space.parameters.items()
        }
        self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, constant_liar=True))
        self.waiting: list[optuna.Trial] = []

    def ask(self, count: int) -> list[dict[str, Any]]:
        new = [self.study.ask(self.choices) for _ in range(count)]
        self.waiting += new
        return [trial.params for trial in new]

    def tell(self, trial: tunefleet.Trial) -> None:
        """A trial that Optuna did not ask for, such as the default's, is passed over."""
        asked = next((own for own in self.waiting if own.params == trial.config), None)
        if asked:
            self.waiting.remove(asked)
            state = optuna.trial.TrialState.COMPLETE if trial.status == "ok" else optuna.trial.TrialState.FAIL
            self.study.tell(asked, trial.time_ms, state)


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    matrix = np.random.default_rng(0).random((512, 512), np.float32)
    sides = [2**power for power in range(10)]
    problem = tunefleet.Problem(
        "transpose",
        SOURCE,
        language="c",
        size=matrix.shape,
        parameters={"tile_x": sides, "tile_y": sides},
        arguments={"to": tunefleet.Array(np.zeros_like(matrix), expect=matrix.T), "source": matrix, "n": np.int32(512)},
    )
    print(tunefleet.tune(problem, searcher=OptunaSearcher, max_evals=20).winner)


if __name__ == "__main__":
    main()
