"""Compiles Triton kernels for a worker. It needs no GPU, and imports neither PyTorch nor tunefleet.

With `serve`, each line of its input asks for one build, and one line of its output answers. With `identify`, it prints
what tells one installation of Triton from another.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import runpy
import sys
from pathlib import Path
from typing import Any

# An entry of a signature that is a type, and perhaps the promise that its value or address is divisible by 16.
TYPE = re.compile(r"(?P<name>\*?k?(?:fp|bf|i|u)\d\w*|tensordesc<.*>)(?P<divisible>:16)?")
# The span in bytes of each of the driver's kinds of swizzle.
SWIZZLE_BYTES = [0, 32, 64, 128]
WARP_SIZE = 32
# The most shared memory that a block can have, in KiB, by compute capability.
MAX_SHARED_KIB = {70: 96, 75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}
# `planned_shared_bytes` repeats some steps of this version's compiler.
KNOWN_VERSION = "3.6."
NOT_INSTALLED = f"Triton is not installed for {sys.executable}; put an environment that has it on PATH"


class TooLargeError(Exception):
    """No GPU of the target could launch the kernel."""


def identify() -> str:
    """The hashes that the installer has listed, or else Triton's own key, which takes a second to work out."""
    spec = importlib.util.find_spec("triton")
    if spec is None or spec.origin is None:
        sys.exit(NOT_INSTALLED)
    records = sorted(Path(spec.origin).parents[1].glob("*triton*.dist-info/RECORD"))
    lines = [line for record in records for line in record.read_text().splitlines()]
    hashes = sorted(line for line in lines if line.startswith("triton/") and "sha256=" in line)
    return "\n".join(hashes) or importlib.import_module("triton.runtime.cache").triton_key()


def load_kernel(path: Path, name: str) -> tuple[Any, dict[str, Any]]:
    """The jitted function under any decorators, and the names of its module."""
    from triton.runtime.jit import JITFunction

    names = runpy.run_path(str(path), run_name="tunefleet_kernel")
    kernel = names.get(name)
    while not isinstance(kernel, JITFunction):
        if not hasattr(kernel, "fn"):
            raise ValueError(f"{path.name} has no `triton.jit` function `{name}`")
        kernel = kernel.fn  # type: ignore[union-attr]
    return kernel, names


def planned_shared_bytes(module: Any, backend: Any, options: Any, folder: Path) -> int:
    """The shared memory that Triton will give a module of its GPU dialect. The passes run on a copy of the module."""
    from triton._C.libtriton import ir, nvidia, passes
    from triton.backends.nvidia.compiler import get_ptx_version_from_options

    path = folder / "planned.ttgir"
    path.write_text(str(module))
    copy = ir.parse_mlir_module(str(path), module.context)
    capability = backend.target.arch
    manager = ir.pass_manager(module.context)
    passes.ttgpuir.add_combine_tensor_select_and_if(manager)
    passes.ttgpuir.add_allocate_warp_groups(manager)
    passes.convert.add_scf_to_cf(manager)
    passes.gluon.add_inliner(manager)
    ptx_version = get_ptx_version_from_options(options, capability)
    nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, capability, ptx_version)
    manager.run(copy, "plan_shared_memory")
    return int(copy.get_int_attr("ttg.shared"))


def stop_early_if_too_large(folder: Path) -> None:
    """Has the next build end before LLVM if it needs too much shared memory.

    LLVM and the assembler take nine tenths of a build, and the most for the large tiles that cannot be launched.
    """
    import triton

    def add_check(backend: Any, stages: dict[str, Any], options: Any, *_: Any) -> None:
        limit = MAX_SHARED_KIB.get(backend.target.arch, 0) * 1024
        lower = stages["llir"]

        def check_and_lower(module: Any, metadata: Any) -> Any:
            needed = planned_shared_bytes(module, backend, options, folder)
            if needed > limit:
                raise TooLargeError(f"it needs {needed} bytes of shared memory, and a block can have {limit}")
            return lower(module, metadata)

        if limit:
            stages["llir"] = check_and_lower

    if triton.__version__.startswith(KNOWN_VERSION):
        triton.knobs.runtime.add_stages_inspection_hook = add_check


def compile_kernel(request: dict[str, Any]) -> dict[str, Any]:
    import triton
    from triton.backends.compiler import GPUTarget

    folder = Path(request["folder"])
    kernel, names = load_kernel(folder / request["source"], request["kernel"])
    # A problem file spells its bools in lower case.
    names = {**names, "true": True, "false": False}
    if len(request["signature"]) != len(kernel.arg_names):
        raise ValueError(
            f"the kernel has {len(kernel.arg_names)} parameters, and its signature {len(request['signature'])}"
        )
    signature = {}
    constants = {}
    attributes = {}
    for position, (name, entry) in enumerate(zip(kernel.arg_names, request["signature"])):
        typed = TYPE.fullmatch(entry)
        signature[name] = typed["name"] if typed else "constexpr"
        if not typed:
            constants[name] = eval(entry, names)
        elif typed["divisible"]:
            attributes[(position,)] = [["tt.divisibility", 16]]
    target = GPUTarget("cuda", int(request["capability"]), WARP_SIZE)
    options = {name: eval(value, names) for name, _, value in (option.partition("=") for option in request["options"])}
    known = vars(triton.compiler.make_backend(target).parse_options({}))
    for name in options.keys() - known.keys():
        raise ValueError(f"Triton has no option `{name}`")

    stop_early_if_too_large(folder)
    built = triton.compile(triton.compiler.ASTSource(kernel, signature, constants, attributes), target, options)
    (folder / "kernel.cubin").write_bytes(built.asm["cubin"])
    (folder / "kernel.ptx").write_text(built.asm["ptx"])
    metadata = built.metadata
    tiles = getattr(metadata, "tensordesc_meta", None) or []
    if any(tile["fp4_padded"] for tile in tiles) or metadata.profile_scratch_size:
        raise ValueError("tunefleet cannot launch a kernel with padded fp4 descriptors, or with instrumentation")
    return {
        "symbol": metadata.name,
        "types": [name for name in signature.values() if name != "constexpr"],
        "is_cooperative": metadata.launch_cooperative_grid,
        "needs": {
            "threads": WARP_SIZE * metadata.num_warps,
            "shared_bytes": metadata.shared,
            "blocks_per_program": metadata.num_ctas,
            "scratch_bytes": metadata.global_scratch_size,
            "tiles": [{"box_shape": tile["block_size"], "swizzle": SWIZZLE_BYTES[tile["swizzle"]]} for tile in tiles],
        },
    }


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if importlib.util.find_spec("triton") is None:
        return {"unavailable": NOT_INSTALLED}
    # tunefleet has its own cache, so Triton's goes with the build's folder and needs no key for the installation.
    os.environ["TRITON_CACHE_DIR"] = os.path.join(request["folder"], ".triton")
    # The folder comes last, so that a source called copy.py does not take the place of Python's own module.
    sys.path.append(request["folder"])
    try:
        importlib.import_module("triton.runtime.cache").triton_key = str  # type: ignore[attr-defined]
        return {"compiled": compile_kernel(request)}
    except TooLargeError as error:
        return {"too_large": str(error)}
    except (ImportError, MemoryError, OSError) as error:
        return {"unavailable": f"Triton's compiler: {error!r}"}
    except Exception as error:  # noqa: BLE001
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        # A report starts with the source, and ends with what is wrong with it.
        summary = (str(cause).strip().splitlines() or [""])[-1]
        return {"refused": f"{type(cause).__name__}: {summary}\n{error}"}
    finally:
        sys.path.remove(request["folder"])
        # The next build may bring other modules of the same names.
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__file__", "")).startswith(request["folder"]):
                del sys.modules[name]


def serve() -> None:
    # What a kernel's module or the compiler prints must not end up among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        print(identify())
