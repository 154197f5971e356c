"""A half-precision matrix product in Triton, and three lists of its configurations."""

import itertools
from typing import Any, NamedTuple

import triton
import triton.language as tl

H100_SHARED_BYTES = 227 * 1024


@triton.jit
def tile_of(M, N, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr):
    """Walks the output in bands of GROUP rows of tiles, so that neighbouring programs share operands in the L2 cache."""
    per_band = GROUP * tl.cdiv(N, BN)
    top = tl.program_id(0) // per_band * GROUP
    height = tl.minimum(tl.cdiv(M, BM) - top, GROUP)
    inside = tl.program_id(0) % per_band
    return top + inside % height, inside // height


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    """c = a @ b, summed in single precision. All three are dense and row-major."""
    tile_m, tile_n = tile_of(M, N, BM, BN, GROUP)
    rows = tile_m * BM + tl.arange(0, BM)
    columns = tile_n * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    left = a + (rows % M)[:, None] * K + depth[None, :]
    right = b + depth[:, None] * N + (columns % N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, K, BK):
        x = tl.load(left, depth[None, :] < K - done, other=0.0)
        y = tl.load(right, depth[:, None] < K - done, other=0.0)
        total = tl.dot(x, y, total)
        left += BK
        right += BK * N
    is_inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(tl.float16), is_inside)


class Tiling(NamedTuple):
    """One configuration."""

    rows: int
    columns: int
    depth: int
    stages: int
    warps: int

    @staticmethod
    def of(config: triton.Config) -> "Tiling":
        sides = config.kwargs
        return Tiling(sides["BM"], sides["BN"], sides["BK"], config.num_stages, config.num_warps)

    def config(self) -> triton.Config:
        constants = {"BM": self.rows, "BN": self.columns, "BK": self.depth, "GROUP": 8}
        return triton.Config(constants, num_warps=self.warps, num_stages=self.stages)

    def is_sensible(self) -> bool:
        """Whether its tiles fit the shared memory, and each thread has from 4 to 128 sums."""
        shared_bytes = 2 * self.stages * self.depth * (self.rows + self.columns)
        return shared_bytes <= H100_SHARED_BYTES and 4 <= self.rows * self.columns // (32 * self.warps) <= 128


def grid(rows: int, columns: int) -> Any:
    return lambda constants: (triton.cdiv(rows, constants["BM"]) * triton.cdiv(columns, constants["BN"]),)


def combinations(*values: list[int]) -> list[Tiling]:
    return [Tiling(*combination) for combination in itertools.product(*values)]


# What a user might write as a plain product: 108 configurations, some of which spill or exceed the shared memory.
PLAIN = combinations([64, 128, 256], [64, 128, 256], [32, 64, 128], [3, 4], [4, 8])

# Sixteen of the kind that users pick by hand.
USUAL = [
    Tiling(128, 256, 64, 3, 8),
    Tiling(64, 256, 32, 4, 4),
    Tiling(128, 128, 32, 4, 4),
    Tiling(128, 64, 32, 4, 4),
    Tiling(64, 128, 32, 4, 4),
    Tiling(128, 32, 32, 4, 4),
    Tiling(64, 32, 32, 5, 2),
    Tiling(32, 64, 32, 5, 2),
    Tiling(128, 256, 128, 3, 8),
    Tiling(256, 128, 128, 3, 8),
    Tiling(256, 64, 128, 4, 4),
    Tiling(64, 256, 128, 4, 4),
    Tiling(128, 128, 128, 4, 4),
    Tiling(128, 64, 64, 4, 4),
    Tiling(64, 128, 64, 4, 4),
    Tiling(128, 32, 64, 4, 4),
]

SIDES = [16, 32, 64, 128, 256]
SENSIBLE = list(filter(Tiling.is_sensible, combinations(SIDES, SIDES, [32, 64, 128, 256], [3, 4, 5], [4, 8])))
WIDE = SENSIBLE + [tiling for tiling in USUAL if tiling not in SENSIBLE]
