//! Kernels that declare themselves, with Kernel Launcher's `#pragma kernel` directives.

use tunefleet_shared::annotations::kernel_launcher;

use crate::builder::{Size, Step};
use crate::{Axes, Error, Expr, KernelBuilder, Settings, Source, Value};

impl KernelBuilder {
    /// Reads the pragmas above a kernel, as Kernel Launcher's `PragmaKernel` does. `template_args` are the kernel's
    /// first template arguments, which no pragma gives.
    ///
    /// ```
    /// use tunefleet_launcher::{KernelBuilder, Source, WisdomKernel};
    ///
    /// let source = r#"
    ///     #pragma kernel tune(threads = 64, 128, 256) block_size(threads)
    ///     #pragma kernel problem_size(n) buffers(data[n]) tuning_key("clear_" + T)
    ///     template <typename T> __global__ void clear(T* data, int n) {}"#;
    /// let builder = KernelBuilder::from_pragmas("clear", Source::text("clear.cu", source), &["float".into()])?;
    /// assert_eq!(WisdomKernel::new(builder)?.key(), "clear_float");
    /// # Ok::<(), tunefleet_launcher::Error>(())
    /// ```
    pub fn from_pragmas(name: &str, source: Source, template_args: &[Value]) -> Result<Self, Error> {
        let values: Vec<_> = template_args.iter().map(|value| value.0.clone()).collect();
        let kernel = source
            .0
            .read(&Settings::global().paths)
            .and_then(|text| kernel_launcher::read(&text, name, &values));
        let kernel = kernel.map_err(|error| Error::invalid(error.within(&source.0.file)))?;
        let axes = |sides: [_; 3]| Axes(sides.map(Expr));
        let mut builder = Self::new(&kernel.name, source);
        builder.declaration.key = kernel.key;
        builder.declaration.space = kernel.space;
        builder.declaration.launch.template_arguments = kernel.template_arguments;
        builder.size = kernel.problem_size.map(axes).map(Size::Axes);
        builder.block = kernel.block.map(axes);
        builder.grid = kernel.grid.map(axes);
        builder.steps = kernel
            .buffers
            .into_iter()
            .map(|(position, length)| Step::BufferSize(position, Expr(length)))
            .collect();
        Ok(builder)
    }
}
