//! Declaring a kernel.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cudarc::driver::CudaStream;
use tunefleet_shared::capture::{self, Declaration};
use tunefleet_shared::problem::Problem;
use tunefleet_shared::space::Parameter;

use crate::{
    Arg, Axes, Config, DeviceType, Error, Expr, KernelArgs, Settings, Value, WisdomKernel, problem_size,
};

/// CUDA source code.
#[derive(Debug, Clone)]
pub struct Source(pub(crate) capture::Source);

impl Source {
    /// A file, which is looked for in the working folder and the include folders. It is read, with the
    /// local headers that it includes, when the [`WisdomKernel`] is made.
    pub fn file(path: impl AsRef<Path>) -> Self {
        // A capture is tuned from another folder.
        let found = std::path::absolute(&path).ok().filter(|path| path.is_file());
        Self(capture::Source {
            file: found.as_deref().unwrap_or(path.as_ref()).display().to_string(),
            content: None,
        })
    }

    /// Text, such as that of `include_str!`. A header can be included under this name.
    pub fn text(name: &str, text: impl Into<String>) -> Self {
        Self(capture::Source { file: name.into(), content: Some(text.into()) })
    }
}

pub(crate) type Processor = Arc<dyn Fn(&mut Vec<Arg>) -> Result<(), Error> + Send + Sync>;
pub(crate) type SizeFunction = Arc<dyn Fn(&[Arg]) -> [u32; 3] + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Size {
    Axes(Axes),
    Function(SizeFunction),
}

#[derive(Clone)]
pub(crate) enum Step {
    BufferSize(usize, Expr),
    Processor(Processor),
}

/// All that it takes to compile and launch a kernel in any of its configurations.
///
/// It needs a problem size and a block size. Mistakes are reported when the [`WisdomKernel`] is made.
///
/// ```
/// use tunefleet_launcher::{KernelBuilder, Source, WisdomKernel, arg};
///
/// let source = "template <typename T> __global__ void fill(T* image, int width, int height) {}";
/// let mut builder = KernelBuilder::new("fill", Source::text("fill.cu", source));
/// let [x, y, _] = builder.tune_block_size(&[32, 64, 128], &[1, 4, 16], &[1]);
/// let math = builder.tune("math", ["", "--use_fast_math"]);
/// builder
///     .tuning_key("fill_float")
///     .template_type::<f32>()
///     .restrict((x * y).le(1024))
///     .compiler_flag(math)
///     .problem_size((arg(1), arg(2)))
///     .buffer_size(0, arg(1) * arg(2));
/// assert_eq!(WisdomKernel::new(builder)?.key(), "fill_float");
/// # Ok::<(), tunefleet_launcher::Error>(())
/// ```
#[derive(Clone)]
pub struct KernelBuilder {
    pub(crate) declaration: Declaration,
    pub(crate) size: Option<Size>,
    pub(crate) block: Option<Axes>,
    pub(crate) grid: Option<Axes>,
    pub(crate) steps: Vec<Step>,
    /// The problem file that it came from, and what that held.
    pub(crate) file: Option<(PathBuf, Problem)>,
}

impl KernelBuilder {
    /// `name` is the function's, with its namespaces and without template arguments.
    pub fn new(name: &str, source: Source) -> Self {
        let mut declaration = Declaration { key: name.into(), source: source.0, ..Declaration::default() };
        declaration.launch.kernel = name.into();
        Self { declaration, size: None, block: None, grid: None, steps: Vec::new(), file: None }
    }

    /// Adds a parameter, whose first value is its default.
    pub fn tune<T: Into<Value>>(&mut self, name: &str, values: impl IntoIterator<Item = T>) -> Expr {
        let values: Vec<Value> = values.into_iter().map(Into::into).collect();
        let default = values.first().cloned().unwrap_or(0.into());
        self.tune_with_default(name, values, default)
    }

    /// Adds a parameter with another default.
    pub fn tune_with_default<T: Into<Value>>(
        &mut self,
        name: &str,
        values: impl IntoIterator<Item = T>,
        default: T,
    ) -> Expr {
        self.tune_with_priors(name, values.into_iter().map(|value| (value, 1.0)), default)
    }

    /// Adds a parameter with a weight for each value, which says how promising it is.
    pub fn tune_with_priors<T: Into<Value>>(
        &mut self,
        name: &str,
        values: impl IntoIterator<Item = (T, f64)>,
        default: T,
    ) -> Expr {
        let (values, priors) = values.into_iter().map(|(value, prior)| (value.into().0, prior)).unzip();
        self.declaration.space.parameters.push(Parameter {
            name: name.into(),
            values,
            priors,
            default: default.into().0,
        });
        self.parameter(name)
    }

    /// Adds a parameter, and a macro of the same name.
    pub fn tune_define<T: Into<Value>>(&mut self, name: &str, values: impl IntoIterator<Item = T>) -> Expr {
        let parameter = self.tune(name, values);
        self.define(name, &parameter);
        parameter
    }

    /// Adds the parameters `BLOCK_SIZE_X`, `BLOCK_SIZE_Y` and `BLOCK_SIZE_Z`, and makes them the block size.
    pub fn tune_block_size(&mut self, xs: &[u32], ys: &[u32], zs: &[u32]) -> [Expr; 3] {
        let axes = [("X", xs), ("Y", ys), ("Z", zs)]
            .map(|(axis, own)| self.tune(&format!("BLOCK_SIZE_{axis}"), own.iter().copied()));
        self.block = Some(Axes(axes.clone()));
        axes
    }

    /// A parameter that was added before.
    pub fn parameter(&self, name: &str) -> Expr {
        Expr(tunefleet_shared::expr::Expr::Parameter(name.into()))
    }

    /// Leaves out the configurations for which this is false. It cannot read arguments.
    pub fn restrict(&mut self, condition: impl Into<Expr>) -> &mut Self {
        self.declaration.space.restrictions.push(condition.into().0);
        self
    }

    /// Names its wisdom and its captures. By default this is the kernel's name, so give each
    /// instance of a template its own.
    pub fn tuning_key(&mut self, key: &str) -> &mut Self {
        self.declaration.key = key.into();
        self
    }

    /// Sets the problem size, from numbers and [`arg`](crate::arg).
    pub fn problem_size(&mut self, size: impl Into<Axes>) -> &mut Self {
        self.size = Some(Size::Axes(size.into()));
        self
    }

    /// Has a function compute the problem size.
    pub fn problem_size_with(
        &mut self,
        size: impl Fn(&[Arg]) -> [u32; 3] + Send + Sync + 'static,
    ) -> &mut Self {
        self.size = Some(Size::Function(Arc::new(size)));
        self
    }

    /// Sets the threads of a block.
    pub fn block_size(&mut self, size: impl Into<Axes>) -> &mut Self {
        self.block = Some(size.into());
        self
    }

    /// Sets the blocks of the grid. By default it is the problem size over the block size, rounded up.
    pub fn grid_size(&mut self, size: impl Into<Axes>) -> &mut Self {
        self.grid = Some(size.into());
        self
    }

    /// Makes the grid the problem size over these, rounded up.
    pub fn grid_divisors(&mut self, divisors: impl Into<Axes>) -> &mut Self {
        let divisors = divisors.into().0;
        self.grid_size(Axes([0, 1, 2].map(|axis| problem_size(axis).div_ceil(&divisors[axis]))))
    }

    /// Sets the bytes of dynamic shared memory. A block can have 48 KiB, unless [`KernelBuilder::lift_limits`] is called.
    pub fn shared_memory(&mut self, bytes: impl Into<Expr>) -> &mut Self {
        self.declaration.launch.shared_memory = bytes.into().0;
        self
    }

    /// Frees the kernel from the limits of Kernel Launcher's C++ library, which then cannot use its wisdom. It can have
    /// all the shared memory of the device, a barrier across its grid, its own `-arch`, and `-rdc=true`.
    pub fn lift_limits(&mut self) -> &mut Self {
        self.declaration.launch.extensions.lifts_limits = true;
        self
    }

    /// Sets the blocks of a cluster, which must divide the grid and cannot read arguments. It lifts the limits.
    pub fn cluster_size(&mut self, size: impl Into<Axes>) -> &mut Self {
        self.declaration.launch.extensions.cluster = Some(size.into().shared());
        self
    }

    /// Sets the percentage of a multiprocessor's L1 cache that should serve as shared memory. It lifts the limits.
    pub fn shared_memory_carveout(&mut self, percent: impl Into<Expr>) -> &mut Self {
        self.declaration.launch.extensions.carveout = Some(percent.into().0);
        self
    }

    /// Has all blocks be resident at once, as a barrier across the grid needs. It lifts the limits.
    pub fn cooperative(&mut self) -> &mut Self {
        self.declaration.launch.extensions.cooperative = Some(true);
        self
    }

    /// Defines a macro.
    pub fn define(&mut self, name: &str, value: impl Into<Expr>) -> &mut Self {
        self.declaration.launch.defines.insert(name.into(), value.into().0);
        self
    }

    /// Includes a header before the source.
    pub fn include_header(&mut self, header: Source) -> &mut Self {
        self.declaration.headers.push(header.0);
        self
    }

    /// Adds a template argument: an integer, a bool, or a string of C++.
    pub fn template_arg(&mut self, value: impl Into<Expr>) -> &mut Self {
        self.declaration.launch.template_arguments.push(value.into().0);
        self
    }

    /// Adds a type as a template argument.
    pub fn template_type<T: DeviceType>(&mut self) -> &mut Self {
        self.template_arg(T::NAME)
    }

    /// Adds one option for NVRTC. An empty one is left out.
    pub fn compiler_flag(&mut self, flag: impl Into<Expr>) -> &mut Self {
        self.declaration.launch.flags.push(flag.into().0);
        self
    }

    /// Says how many elements of the array at this position the kernel uses, from numbers and
    /// [`arg`](crate::arg). A launch with a shorter array is refused, and a capture holds no more.
    pub fn buffer_size(&mut self, position: usize, elements: impl Into<Expr>) -> &mut Self {
        self.steps.push(Step::BufferSize(position, elements.into()));
        self
    }

    /// Lets a function check or change the arguments of each launch. Processors and buffer sizes are applied
    /// in the order in which they were added, before the problem size is found.
    pub fn argument_processor(
        &mut self,
        process: impl Fn(&mut Vec<Arg>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> &mut Self {
        self.steps.push(Step::Processor(Arc::new(process)));
        self
    }

    /// The function's name.
    pub fn kernel_name(&self) -> &str {
        &self.declaration.launch.kernel
    }

    /// The tuning key.
    pub fn key(&self) -> &str {
        &self.declaration.key
    }

    /// Compiles one configuration for arguments like these. The kernel always runs it, whatever wisdom says.
    pub fn compile<'a>(
        &self,
        config: &Config,
        stream: &'a CudaStream,
        args: impl KernelArgs<'a>,
    ) -> Result<WisdomKernel, Error> {
        let config = config.clone();
        let kernel = WisdomKernel::with_settings(
            self.clone(),
            Settings::global().lookup(move |_| Some(config.clone())),
        )?;
        kernel.compile(stream, args).map(|_| kernel)
    }
}
