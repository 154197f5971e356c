"""`tunefleet.triton` on a real GPU."""

import pytest
import tunefleet

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU", allow_module_level=True)

import triton.language as tl
import tunefleet.triton

SIDE = 256


@triton.jit
def add_product(c, a, b, n, TILE: tl.constexpr, FAULT: tl.constexpr):
    """c += a @ b. With a FAULT of 1 the result is wrong, and with 2 it reads far outside its arrays."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, TILE)
    if FAULT == 2:
        a += n.to(tl.int64) << 32
    total = tl.load(c + rows[:, None] * n + columns).to(tl.float32)
    for start in range(TILE if FAULT == 1 else 0, n, TILE):
        left = tl.load(a + rows[:, None] * n + start + inner)
        right = tl.load(b + (start + inner[:, None]) * n + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns, total.to(tl.float16))


def test_bad_configurations_cost_only_themselves_and_the_tensors_see_one_launch():
    right = [triton.Config({"TILE": tile, "FAULT": 0}) for tile in (32, 64)]
    faulty = [triton.Config({"TILE": 64, "FAULT": fault}) for fault in (1, 2)]
    too_much_shared_memory = triton.Config({"TILE": 128, "FAULT": 0}, num_stages=8, num_warps=8)
    kernel = tunefleet.triton.autotune([*right, *faulty, too_much_shared_memory], key=["n"])(add_product)
    a, b, c = (torch.randn(SIDE, SIDE, device="cuda", dtype=torch.float16) for _ in range(3))
    expected = c + a @ b
    with pytest.warns(tunefleet.TunefleetWarning, match="1 configurations give wrong outputs"):
        kernel[lambda meta: (SIDE // meta["TILE"],) * 2](c, a, b, SIDE)
    assert kernel.best_config in right
    torch.testing.assert_close(c, expected, atol=0.1, rtol=0.01)


@triton.jit
def double(y, x, WRITES: tl.constexpr):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    if WRITES:
        tl.store(y + at, 2 * tl.load(x + at))


def test_a_kernel_that_writes_nothing_loses_though_the_output_holds_its_result_already():
    kernel = tunefleet.triton.autotune(space={"WRITES": [True, False]})(double)
    x = torch.randn(1 << 24, device="cuda")
    with pytest.warns(tunefleet.TunefleetWarning, match="1 configurations give wrong outputs"):
        kernel[(x.numel() // 128,)](2 * x, x)
    assert kernel.best_config.kwargs == {"WRITES": True}
