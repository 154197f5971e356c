//! Kernels that a TOML problem file declares.

use std::path::Path;
use std::sync::Arc;

use tunefleet_shared::capture::Declaration;
use tunefleet_shared::expr::Expr as Shared;
use tunefleet_shared::problem::{Argument, Language};
use tunefleet_shared::problem_file;

use crate::builder::{Size, Step};
use crate::{Arg, Axes, Error, Expr, KernelBuilder, Settings, arg};

impl KernelBuilder {
    /// Reads the one CUDA kernel of a problem file, whose wisdom `tunefleet tune` makes from the same file.
    /// Such a kernel is never captured. Where the file has a tensor map, pass its array: the map is made for the
    /// configuration that runs.
    ///
    /// An axis of the problem size is taken from the argument whose `value` is that axis. Where there is none
    /// it is the file's, and if the file has several sizes, [`KernelBuilder::problem_size`] must be called.
    ///
    /// ```
    /// let builder = tunefleet_launcher::KernelBuilder::from_file("../kernels/vector_add/vector_add_cuda.toml")?;
    /// assert_eq!((builder.kernel_name(), builder.key()), ("vector_add", "vector_add_cuda"));
    /// # Ok::<(), tunefleet_launcher::Error>(())
    /// ```
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let refuse = |reason: &str| Error::Invalid(format!("{}: {reason}", path.display()));
        let inputs =
            problem_file::read(path, &Settings::global().paths, true).map_err(Error::invalid)?.inputs;
        let problem = &inputs.first().ok_or_else(|| refuse("it has no size"))?.problem;
        let [launch] = &problem.launches[..] else {
            return Err(refuse("a pipeline cannot be launched as one kernel"));
        };
        if launch.language != Language::Cuda || !launch.generator.is_empty() || !launch.symbols.is_empty() {
            return Err(refuse("only a CUDA kernel without a generator or symbols can be launched"));
        }
        if launch.uses_nvcc() || problem.has_tuned_precision() {
            return Err(refuse("a kernel that nvcc compiles, or whose types are tuned, cannot be launched"));
        }
        let mut passed = [None; 3];
        let mut mapped = Vec::new();
        for (position, argument) in launch.arguments.iter().enumerate() {
            let is_tuned =
                argument.expressions().iter().any(|value| !value.reads(&problem.space.parameters).is_empty());
            match argument {
                Argument::TensorMap(_) => mapped.push(position),
                _ if is_tuned => {
                    return Err(refuse(&format!(
                        "argument {position} depends on the configuration, so no application can pass it"
                    )));
                }
                Argument::Computed { components, .. } => {
                    if let [Shared::ProblemSize(axis @ 0..3)] = components[..] {
                        passed[axis].get_or_insert(position);
                    }
                }
                _ => {}
            }
        }
        let mark_mapped = move |args: &mut Vec<Arg>| {
            args.iter_mut()
                .enumerate()
                .for_each(|(position, arg)| arg.kind.is_mapped = mapped.contains(&position));
            Ok(())
        };
        let axis = |axis: usize| {
            let extent = problem.size.0[axis];
            passed[axis]
                .map(arg)
                .or(inputs.iter().all(|own| own.problem.size.0[axis] == extent).then(|| extent.into()))
        };
        let declaration = Declaration {
            key: problem.key.clone(),
            space: problem.space.clone(),
            launch: launch.clone(),
            ..Declaration::default()
        };
        Ok(Self {
            declaration,
            size: axis(0).zip(axis(1)).zip(axis(2)).map(|((x, y), z)| Size::Axes((x, y, z).into())),
            block: Some(Axes(launch.block.clone().map(Expr))),
            grid: Some(Axes(launch.grid.clone().map(Expr))),
            steps: vec![Step::Processor(Arc::new(mark_mapped))],
            file: Some((path.into(), problem.clone())),
        })
    }
}
