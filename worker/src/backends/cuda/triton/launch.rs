//! Triton's calling convention: what its compiled kernels take besides the arguments that their users see.

use tunefleet_measure::Step;
use tunefleet_shared::problem::{Geometry, Passed, TileLayout, Tiling};
use tunefleet_shared::{Invalid, invalid};

/// Triton has the L2 cache fetch this many bytes at a time for each tensor map.
const L2_PROMOTION_BYTES: u64 = 128;

/// Gives a step the block and the shared memory that the compiler has chosen, and the hidden arguments. A step of another
/// language stays as it is.
pub(in crate::backends) fn complete(step: Step) -> Result<Step, Invalid> {
    let Some(needs) = &step.binary.launch_needs else { return Ok(step) };
    let [programs, grid_y, grid_z] = step.geometry.grid;
    let Some(grid_x) = programs.checked_mul(needs.blocks_per_program) else {
        invalid!("its grid is too large")
    };
    let geometry = Geometry {
        shared_memory: needs.shared_bytes,
        cluster: (needs.blocks_per_program > 1).then_some([needs.blocks_per_program, 1, 1]),
        ..Geometry::plain([grid_x, grid_y, grid_z], [needs.threads, 1, 1])
    };
    let mut layouts = needs.tiles.iter();
    let mut arguments = Vec::new();
    for argument in &step.arguments {
        match argument {
            Passed::TensorMap(tiling) => arguments.extend(descriptor(tiling, layouts.next())),
            other => arguments.push(other.clone()),
        }
    }
    let scratch_bytes =
        geometry.grid.map(u64::from).into_iter().fold(needs.scratch_bytes, u64::saturating_mul);
    arguments.push(if scratch_bytes == 0 { Passed::Null } else { Passed::Scratch(scratch_bytes as usize) });
    // The last argument is the memory of Triton's profiler.
    arguments.push(Passed::Null);
    Ok(Step { geometry, arguments, ..step })
}

/// The arguments that stand for one tensor descriptor: its tensor map, its shape and its strides. A GPU without tensor
/// maps gets the map's contents in its place.
fn descriptor(tiling: &Tiling, layout: Option<&TileLayout>) -> Vec<Passed> {
    let wide = |number: u64| Passed::Bytes(number.to_le_bytes().into());
    let in_elements = tiling.strides.iter().map(|bytes| bytes / tiling.element.bytes() as u64);
    let strides: Vec<_> = in_elements.chain([1]).map(wide).collect();
    let mut arguments = Vec::new();
    match layout {
        Some(TileLayout { box_shape, swizzle }) => arguments.push(Passed::TensorMap(Tiling {
            box_shape: box_shape.clone(),
            swizzle: *swizzle,
            l2_promotion: L2_PROMOTION_BYTES,
            ..tiling.clone()
        })),
        None => {
            let pads_with_nan = Passed::Bytes(vec![0]);
            arguments.push(Passed::View { buffer: tiling.buffer, offset: tiling.offset as usize });
            arguments
                .extend(tiling.shape.iter().copied().map(wide).chain(strides.clone()).chain([pads_with_nan]));
        }
    }
    arguments.extend(tiling.shape.iter().map(|&side| Passed::Bytes((side as u32).to_le_bytes().into())));
    arguments.extend(strides);
    arguments
}

#[cfg(test)]
mod tests {
    use regex::Regex;
    use tunefleet_shared::Digest;
    use tunefleet_shared::problem::{Build, Element, Language, TensorMap};

    use super::super::TritonCompiler;
    use super::*;
    use crate::backends::{CompileJob, Compiler, Sources};

    const SOURCE: &str = "
import triton
import triton.language as tl

@triton.jit
def copy(source, to, flag, n, TILE: tl.constexpr):
    target = tl.make_tensor_descriptor(to, [n, n], [n, 1], [TILE, TILE])
    if flag:
        target.store([0, 0], source.load([0, 0]))
";

    fn completed(compiler: &mut TritonCompiler, target: &str, scratch: &std::path::Path) -> Step {
        let build = Build {
            source: "copy.py".into(),
            name_expression: "copy".into(),
            signature: ["tensordesc<fp16[64,64]>", "*fp16:16", "u1", "i32:16", "64"].map(String::from).into(),
            defines: vec!["num_warps=8".into()],
            ..Build::default()
        };
        let sources = Sources::from([("copy.py".into(), SOURCE.into())]);
        let binary =
            compiler.compile(&CompileJob { sources: &sources, build: &build, target, scratch }).unwrap();
        let tiling = Tiling {
            buffer: 0,
            element: Element::F16,
            offset: 0,
            shape: vec![256, 128],
            strides: vec![512],
            box_shape: vec![1, 8],
            swizzle: 0,
            l2_promotion: 0,
        };
        let step = Step {
            code: Digest::of_bytes(&binary.image),
            binary: binary.into(),
            leaves_state: false,
            is_reusable: false,
            geometry: Geometry::plain([3, 2, 1], [1, 1, 1]),
            arguments: vec![
                Passed::TensorMap(tiling),
                Passed::Buffer(1),
                Passed::Bytes(vec![1]),
                Passed::Bytes(vec![0; 4]),
            ],
            symbols: Vec::new(),
            language: Language::Triton,
            is_plain_capture: false,
            returns: false,
        };
        complete(step).unwrap()
    }

    /// The size in bytes of each parameter that some PTX declares.
    fn declared_sizes(ptx: &str) -> Vec<usize> {
        let parameter =
            Regex::new(r"\.param (?:\.align \d+ )?\.[a-z](\d+) [^\n\[]*copy_param_\d+(?:\[(\d+)\])?")
                .unwrap();
        let size = |found: regex::Captures<'_>| {
            found[1].parse::<usize>().unwrap().div_ceil(8)
                * found.get(2).map_or(1, |length| length.as_str().parse().unwrap())
        };
        parameter.captures_iter(ptx).map(size).collect()
    }

    #[test]
    #[ignore = "needs Triton"]
    fn the_arguments_are_those_that_the_compiled_kernel_declares_with_and_without_tensor_maps() {
        let scratch = tempfile::tempdir().unwrap();
        let mut compiler = TritonCompiler::default();
        for (target, has_tensor_maps) in [("90", true), ("80", false)] {
            let step = completed(&mut compiler, target, scratch.path());
            let ptx = String::from_utf8_lossy(&step.binary.portable_image);
            let size = |argument: &Passed| match argument {
                Passed::Bytes(bytes) => bytes.len(),
                Passed::TensorMap(_) => TensorMap::BYTES,
                _ => size_of::<u64>(),
            };
            assert_eq!(Vec::from_iter(step.arguments.iter().map(size)), declared_sizes(&ptx), "for {target}");
            assert!(ptx.contains(&format!(".reqntid {}", step.geometry.block[0])));
            assert_eq!(step.arguments.contains(&Passed::Scratch(6 * TensorMap::BYTES)), has_tensor_maps);
            if let Passed::TensorMap(tiling) = &step.arguments[0] {
                assert_eq!((tiling.box_shape.as_slice(), tiling.swizzle), (&[64, 64][..], 128));
            }
        }
    }
}
