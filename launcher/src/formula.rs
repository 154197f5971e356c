//! Expressions that read a launch's arguments. To the tuner's code, an argument is a parameter with a reserved name.

use tunefleet_shared::Value;
pub(crate) use tunefleet_shared::annotations::kernel_launcher::{argument, argument_position as position};
use tunefleet_shared::device::Attributes;
use tunefleet_shared::expr::{Bound, Expr, Scope};
use tunefleet_shared::problem::{Argument, Geometry, Launch, Problem, ProblemSize, Tiling};
use tunefleet_shared::space::{Config, Parameter};

use crate::{Arg, Error, Result};

pub(crate) fn number(args: &[Arg], position: usize) -> Result<Value> {
    let number = args.get(position).and_then(Arg::value).map(|value| value.0);
    number.ok_or_else(|| Error::Arguments(format!("arg({position}) must be a number")))
}

/// The launch with a value in the place of each argument.
pub(crate) fn without_arguments(launch: &Launch, value: impl Fn(usize) -> Option<Value>) -> Launch {
    let mut launch = launch.clone();
    for expr in launch.block.iter_mut().chain(&mut launch.grid).chain([&mut launch.shared_memory]) {
        expr.substitute(&|name| value(position(name)?));
    }
    launch
}

/// An expression in which only arguments are still open.
pub(crate) struct Formula {
    what: &'static str,
    bound: Bound,
    /// The positions of the arguments that it reads.
    reads: Vec<usize>,
}

impl Formula {
    /// For what is needed before there is a device, a size or a configuration.
    pub(crate) fn of_arguments(what: &'static str, expr: &Expr) -> Result<Self> {
        let mut is_open = false;
        expr.walk(&mut |node| match node {
            Expr::Parameter(name) => is_open |= position(name).is_none(),
            _ => is_open |= matches!(node, Expr::ProblemSize(_) | Expr::Device(_)),
        });
        if is_open {
            return Err(Error::Invalid(format!("the {what} can depend only on arguments")));
        }
        let scope = Scope { parameters: &[], size: ProblemSize::default(), device: &Attributes::typical() };
        Self::new(what, expr, scope, &Config(Vec::new()))
    }

    fn new(what: &'static str, expr: &Expr, scope: Scope<'_>, config: &Config) -> Result<Self> {
        let (mut expr, mut reads, mut open) = (expr.clone(), Vec::new(), Vec::new());
        expr.substitute(&|name| {
            config.0.get(scope.parameters.iter().position(|own| own.name == name)?).cloned()
        });
        expr.walk(&mut |node| {
            if let Expr::Parameter(name) = node
                && let Some(position) = position(name).filter(|position| !reads.contains(position))
            {
                reads.push(position);
                open.push(Parameter::new(name, Vec::new(), Value::Int(0)));
            }
        });
        let fold =
            |bound: Bound| if reads.is_empty() { bound.evaluate(&[]).map(Bound::Literal) } else { Ok(bound) };
        let bound = expr.bind(Scope { parameters: &open, ..scope }).and_then(fold);
        Ok(Self { what, bound: bound.map_err(|error| Error::invalid(error.within(what)))?, reads })
    }

    pub(crate) fn evaluate<T: TryFrom<i64>>(&self, args: &[Arg]) -> Result<T> {
        let value = match (&self.bound, &self.reads[..]) {
            (Bound::Literal(value), _) => value.to_int(),
            (bound, &[only]) => bound.evaluate(&[number(args, only)?]).and_then(|value| value.to_int()),
            (bound, reads) => {
                let values: Vec<_> = reads.iter().map(|&at| number(args, at)).collect::<Result<_>>()?;
                bound.evaluate(&values).and_then(|value| value.to_int())
            }
        };
        let value = value.map_err(|error| Error::Arguments(format!("{}: {error}", self.what)))?;
        T::try_from(value).map_err(|_| Error::Arguments(format!("{}: {value} is out of range", self.what)))
    }
}

pub(crate) struct Triple([Formula; 3]);

impl Triple {
    pub(crate) fn new([x, y, z]: &[Expr; 3], make: impl Fn(&Expr) -> Result<Formula>) -> Result<Self> {
        Ok(Self([make(x)?, make(y)?, make(z)?]))
    }

    pub(crate) fn evaluate<T: TryFrom<i64>>(&self, args: &[Arg]) -> Result<[T; 3]> {
        let [x, y, z] = &self.0;
        Ok([x.evaluate(args)?, y.evaluate(args)?, z.evaluate(args)?])
    }
}

/// How one configuration is launched at one size.
pub(crate) struct Shape {
    grid: Triple,
    block: Triple,
    shared_memory: Formula,
    /// Has the cluster, the carve-out and whether it is cooperative.
    pub extended: Geometry,
    /// Each with the position of its argument.
    pub tensor_maps: Vec<(usize, Tiling)>,
    /// Set unless it depends on arguments.
    fixed: Option<Geometry>,
}

impl Shape {
    /// `file` is what a problem file held, if the launch came from one.
    pub(crate) fn new(
        launch: &Launch,
        file: Option<&Problem>,
        scope: Scope<'_>,
        config: &Config,
    ) -> Result<Self> {
        let mut tensor_maps = Vec::new();
        for (position, argument) in launch.arguments.iter().enumerate() {
            if let (Argument::TensorMap(map), Some(problem)) = (argument, file) {
                let tiling = map.tiling(scope, config, problem.buffers[map.buffer].element);
                tensor_maps.push((
                    position,
                    tiling.map_err(|error| {
                        Error::Arguments(format!("the tensor map of argument {position}: {error}"))
                    })?,
                ));
            }
        }
        let shape = Self {
            fixed: None,
            tensor_maps,
            extended: launch.extensions.geometry(scope, config).map_err(Error::invalid)?,
            grid: Triple::new(&launch.grid, |expr| Formula::new("grid size", expr, scope, config))?,
            block: Triple::new(&launch.block, |expr| Formula::new("block size", expr, scope, config))?,
            shared_memory: Formula::new("shared memory", &launch.shared_memory, scope, config)?,
        };
        Ok(Self { fixed: shape.geometry(&[]).ok(), ..shape })
    }

    pub(crate) fn geometry(&self, args: &[Arg]) -> Result<Geometry> {
        if let Some(fixed) = self.fixed {
            return Ok(fixed);
        }
        let (grid, block) = (self.grid.evaluate(args)?, self.block.evaluate(args)?);
        Ok(Geometry { grid, block, shared_memory: self.shared_memory.evaluate(args)?, ..self.extended })
    }

    pub(crate) fn shared_memory_varies(&self) -> bool {
        !self.shared_memory.reads.is_empty()
    }

    pub(crate) fn make_cooperative(&mut self) {
        self.extended.cooperative = Some(true);
        self.fixed.iter_mut().for_each(|fixed| fixed.cooperative = Some(true));
    }
}
