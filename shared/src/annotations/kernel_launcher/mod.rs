//! Kernel Launcher's `#pragma kernel` directives, which stand above a kernel and declare its space and its launch.

mod declaration;
mod expression;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use self::declaration::Declaration;
use self::expression::{Parser, div_ceil};
use crate::expr::Expr;
use crate::space::{Parameter, Space};
use crate::{Invalid, Value, invalid, unknown};

const DIRECTIVES: [&str; 9] = [
    "tune",
    "set",
    "buffers",
    "tuning_key",
    "grid_size",
    "block_size",
    "grid_divisor",
    "problem_size",
    "restriction",
];

/// In its expressions, the kernel's arguments are parameters with the names that [`argument`] gives.
#[derive(Debug, Clone, Default)]
pub struct AnnotatedKernel {
    /// With its namespaces.
    pub name: String,
    pub key: String,
    pub space: Space,
    pub template_arguments: Vec<Expr>,
    pub problem_size: Option<[Expr; 3]>,
    pub block: Option<[Expr; 3]>,
    pub grid: Option<[Expr; 3]>,
    /// The positions of arrays among the arguments, each with its length.
    pub buffers: Vec<(usize, Expr)>,
}

/// Stands for the number that is passed at this position.
pub fn argument(position: usize) -> Expr {
    Expr::Parameter(format!("arg({position})"))
}

/// The position of the argument that a parameter of this name stands for.
pub fn argument_position(name: &str) -> Option<usize> {
    name.strip_prefix("arg(")?.strip_suffix(')')?.parse().ok()
}

pub(crate) fn grid_of_divisors(divisors: &[Expr; 3]) -> [Expr; 3] {
    std::array::from_fn(|axis| div_ceil(Expr::ProblemSize(axis), divisors[axis].clone()))
}

/// Reads the pragmas of the kernel with this name. `template_arguments` are its first ones, which no pragma gives.
pub fn read(source: &str, name: &str, template_arguments: &[Value]) -> Result<AnnotatedKernel, Invalid> {
    let declaration = Declaration::find(source, name)?;
    if template_arguments.len() > declaration.template_parameters.len() {
        invalid!(
            "`{name}` takes {} template arguments, and gets {}",
            declaration.template_parameters.len(),
            template_arguments.len()
        );
    }
    let arguments =
        declaration.parameters.iter().enumerate().map(|(position, &name)| (name, argument(position)));
    let given = declaration
        .template_parameters
        .iter()
        .zip(template_arguments)
        .map(|(&name, value)| (name, value.clone().into()));
    let mut reader = Reader {
        kernel: AnnotatedKernel {
            name: declaration.name.clone(),
            key: declaration.name.clone(),
            ..AnnotatedKernel::default()
        },
        names: arguments.chain(given).collect(),
        declaration: &declaration,
    };
    for tokens in &declaration.pragmas {
        let mut parser = Parser::new(tokens);
        while let Some(directive) = parser.next() {
            reader
                .directive(directive.text, &mut parser)
                .map_err(|error| error.within(format_args!("line {}", directive.line)))?;
        }
    }
    let Reader { mut kernel, names, .. } = reader;
    for parameter in &declaration.template_parameters {
        let Some(value) = names.get(parameter) else {
            invalid!(
                "the template parameter `{parameter}` has no value; give it one, or add `#pragma kernel tune({parameter} = ...)`"
            );
        };
        kernel.template_arguments.push(value.clone());
    }
    kernel.space.validate().map(|()| kernel)
}

struct Reader<'a> {
    kernel: AnnotatedKernel,
    names: HashMap<&'a str, Expr>,
    declaration: &'a Declaration<'a>,
}

impl<'a> Reader<'a> {
    fn directive(&mut self, name: &str, parser: &mut Parser<'a>) -> Result<(), Invalid> {
        match name {
            "tune" => self.tune(parser)?,
            "set" => drop(parser.list(|parser| self.set(parser))?),
            "buffer" | "buffers" => drop(parser.list(|parser| self.buffer(parser))?),
            "tuning_key" => {
                self.kernel.key =
                    parser.list(|parser| Ok(parser.constant(&self.names)?.to_source()))?.concat()
            }
            "grid_size" | "grid_dim" => self.kernel.grid = Some(self.axes(parser)?),
            "grid_divisor" | "grid_divisors" => {
                self.kernel.grid = Some(grid_of_divisors(&self.axes(parser)?))
            }
            "block_size" | "block_dim" => self.kernel.block = Some(self.axes(parser)?),
            "problem_size" | "problem_dim" => self.kernel.problem_size = Some(self.axes(parser)?),
            "restriction" | "restrictions" => self.restrict(parser)?,
            _ => return Err(unknown("directive", name, DIRECTIVES)),
        }
        Ok(())
    }

    /// `(NAME = VALUE, ...)`, and perhaps `default(VALUE)`.
    fn tune(&mut self, parser: &mut Parser<'a>) -> Result<(), Invalid> {
        parser.expect("(")?;
        let name = parser.name()?;
        parser.expect("=")?;
        let values = parser.items(|parser| parser.constant(&self.names))?;
        let mut default = values[0].clone();
        if parser.skip("default") {
            parser.expect("(")?;
            default = parser.constant(&self.names)?;
            parser.expect(")")?;
        }
        let mut parameter = Parameter::new(name, values, default);
        parameter.drop_repeats();
        self.kernel.space.parameters.push(parameter);
        self.define(name, Expr::Parameter(name.into()))
    }

    /// `NAME = EXPRESSION`.
    fn set(&mut self, parser: &mut Parser<'a>) -> Result<(), Invalid> {
        let name = parser.name()?;
        parser.expect("=")?;
        let value = parser.expression(&self.names)?;
        self.define(name, value)
    }

    /// A name may hide one of the kernel's arguments, and nothing else.
    fn define(&mut self, name: &'a str, value: Expr) -> Result<(), Invalid> {
        if self.names.insert(name, value).is_some() && !self.declaration.parameters.contains(&name) {
            invalid!("`{name}` has a value already");
        }
        Ok(())
    }

    /// `NAME[LENGTH]`.
    fn buffer(&mut self, parser: &mut Parser<'a>) -> Result<(), Invalid> {
        let name = parser.name()?;
        let parameters = &self.declaration.parameters;
        let position = parameters
            .iter()
            .position(|&parameter| parameter == name)
            .ok_or_else(|| unknown("argument", name, parameters))?;
        parser.expect("[")?;
        self.kernel.buffers.push((position, parser.expression(&self.names)?));
        parser.expect("]")
    }

    fn restrict(&mut self, parser: &mut Parser<'a>) -> Result<(), Invalid> {
        let restrictions = parser.list(|parser| parser.expression(&self.names))?;
        let arguments: Vec<_> = (0..self.declaration.parameters.len())
            .map(|position| Parameter::named(&format!("arg({position})")))
            .collect();
        if restrictions.iter().any(|restriction| !restriction.reads(&arguments).is_empty()) {
            invalid!("a restriction cannot read the kernel's arguments");
        }
        self.kernel.space.restrictions.extend(restrictions);
        Ok(())
    }

    fn axes(&self, parser: &mut Parser<'a>) -> Result<[Expr; 3], Invalid> {
        let mut axes = parser.list(|parser| parser.expression(&self.names))?;
        axes.resize(axes.len().max(3), 1.into());
        axes.try_into().map_err(|_| Invalid("there are at most three axes".into()))
    }
}
