//! A declaration that has been checked, with its sources. It needs no GPU.

use std::path::{Path, PathBuf};

use tunefleet_shared::Value;
use tunefleet_shared::capture::{Declaration, Recorded, SearchPaths};
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::expr::{Expr, Scope};
use tunefleet_shared::problem::{Build, Problem, ProblemSize};
use tunefleet_shared::space::Config;

use crate::builder::{Processor, Size, SizeFunction, Step};
use crate::formula::{self, Formula, Shape, Triple};
use crate::{Arg, Error, KernelBuilder, Result};

enum Sizing {
    Formulas(Box<Triple>),
    Function(SizeFunction),
}

pub(crate) struct Blueprint {
    /// The kernel as a problem. Its launch has no arguments, and expressions that read one have a placeholder for it.
    pub problem: Problem,
    declaration: Declaration,
    /// The problem file that it came from.
    pub file: Option<PathBuf>,
    /// What that file held, but for its sources.
    declared: Option<Problem>,
    sizing: Sizing,
    processors: Vec<Processor>,
}

/// A launch with the contents of its arrays.
pub(crate) struct Recording {
    pub size: ProblemSize,
    pub args: Vec<Arg>,
    /// One for each argument.
    pub contents: Vec<Recorded>,
}

impl Recording {
    /// Whether the launch has changed any array. Otherwise a configuration that does nothing would pass for right.
    pub(crate) fn shows_output(&self) -> bool {
        self.contents.iter().any(|own| own.changed.is_some())
    }
}

impl Blueprint {
    pub(crate) fn new(mut builder: KernelBuilder, paths: &SearchPaths) -> Result<Self> {
        let block = builder.block.clone().ok_or_else(|| Error::invalid("it needs a block size"))?;
        if builder.grid.is_none() {
            builder.grid_divisors(block.clone());
        }
        let KernelBuilder { mut declaration, size, grid, steps, file, .. } = builder;
        let launch = &mut declaration.launch;
        (launch.block, launch.grid) = (block.shared(), grid.map(|grid| grid.shared()).unwrap_or_default());
        // They reach the tuner through the capture.
        let folders = paths.include_dirs.iter().flat_map(std::path::absolute);
        launch.flags.extend(
            folders.map(|dir| Expr::from(&*format!("-I{}", dir.display()))).filter(|_| file.is_none()),
        );
        if let Some(own) =
            declaration.space.parameters.iter().find(|own| formula::position(&own.name).is_some())
        {
            return Err(Error::Invalid(format!("a parameter cannot be called `{}`", own.name)));
        }
        let launch = formula::without_arguments(&declaration.launch, |_| Some(Value::Int(1)));
        let (file, mut declared) = file.unzip();
        let sources = declared.as_mut().map(|problem| std::mem::take(&mut problem.sources));
        let problem =
            Declaration { launch, ..declaration.clone() }.problem(sources, paths).map_err(Error::invalid)?;
        declaration.space = problem.space.clone();
        let sizing = match size.ok_or_else(|| Error::invalid("it needs a problem size"))? {
            Size::Function(function) => Sizing::Function(function),
            Size::Axes(axes) => Sizing::Formulas(
                Triple::new(&axes.shared(), |axis| Formula::of_arguments("problem size", axis))?.into(),
            ),
        };
        Ok(Self {
            problem,
            declaration,
            file,
            declared,
            sizing,
            processors: steps.into_iter().map(processor).collect::<Result<_>>()?,
        })
    }

    /// Runs the processors, and finds the problem size.
    pub(crate) fn prepare(&self, args: &mut Vec<Arg>) -> Result<ProblemSize> {
        self.processors.iter().try_for_each(|process| process(args))?;
        Ok(ProblemSize(match &self.sizing {
            Sizing::Formulas(axes) => axes.evaluate(args)?,
            Sizing::Function(function) => function(args).map(u64::from),
        }))
    }

    fn scope<'a>(&'a self, device: &'a DeviceClass, size: ProblemSize) -> Scope<'a> {
        Scope { size, ..self.problem.scope(&device.attributes) }
    }

    /// Fails if the configuration breaks a restriction.
    pub(crate) fn admit(&self, config: &Config, device: &DeviceClass, size: ProblemSize) -> Result<()> {
        let holds = |rule: &Expr| {
            rule.evaluate(self.scope(device, size), &config.0).is_ok_and(|value| value.is_true())
        };
        match self.problem.space.restrictions.iter().position(|rule| !holds(rule)) {
            Some(at) => {
                Err(Error::Invalid(format!("{} breaks restriction {}", self.describe(config), at + 1)))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn describe(&self, config: &Config) -> String {
        config.describe(&self.problem.space.names())
    }

    /// The build's name expression is not cast to the arguments' types yet.
    pub(crate) fn plan(
        &self,
        config: &Config,
        device: &DeviceClass,
        size: ProblemSize,
    ) -> Result<(Build, Shape)> {
        self.admit(config, device, size)?;
        let scope = self.scope(device, size);
        let mut build = self.problem.launches[0].build(scope, config).map_err(Error::invalid)?;
        build.name_expression = build.name_expression.trim_start_matches("(void(*)())").into();
        Ok((build, Shape::new(&self.declaration.launch, self.declared.as_ref(), scope, config)?))
    }

    pub(crate) fn capture(&self, recording: &Recording, folder: &Path) -> Result<PathBuf> {
        let launch = formula::without_arguments(&self.declaration.launch, |at| {
            formula::number(&recording.args, at).ok()
        });
        Declaration { launch, ..self.declaration.clone() }
            .write(recording.size, &recording.contents, folder)
            .map_err(Error::invalid)
    }
}

fn processor(step: Step) -> Result<Processor> {
    let (position, elements) = match step {
        Step::Processor(process) => return Ok(process),
        Step::BufferSize(position, elements) => {
            (position, Formula::of_arguments("buffer size", &elements.0)?)
        }
    };
    Ok(std::sync::Arc::new(move |args| {
        let needed = elements.evaluate(args)?;
        let shortened = args
            .get_mut(position)
            .ok_or_else(|| Error::invalid("it is missing"))
            .and_then(|own| own.shorten(needed));
        shortened.map_err(|error| Error::Arguments(format!("argument {position}: {error}")))
    }))
}
