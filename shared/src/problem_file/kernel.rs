//! One `[kernel]`, `[reference]` or `[checker]` table.

use std::collections::BTreeMap;

use strum::VariantNames;

use super::arguments::Declaration;
use super::node::Node;
use crate::expr::python::Names;
use crate::expr::{Expr, Function};
use crate::problem::{Argument, Language, Launch};
use crate::sources::Collector;
use crate::space::Space;
use crate::{Invalid, unknown};

pub(super) const SETTINGS: [&str; 15] = [
    "name",
    "source",
    "language",
    "files",
    "generator",
    "compiler",
    "flags",
    "defines",
    "template_args",
    "arguments",
    "block",
    "grid",
    "grid_divisors",
    "shared_memory",
    "returns_time",
];
/// The name under which a generator's output is compiled, before its extension.
const GENERATED: &str = "generated";

/// As stated, or else by the last source's extension.
pub(super) fn language(node: &Node) -> Result<Language, Invalid> {
    match (node.get("language"), node.list("source").last()) {
        (Some(given), _) => {
            let (text, known) =
                (given.text()?, Language::VARIANTS.iter().filter(|name| **name != "captured"));
            let language = text.parse().ok().filter(|language| *language != Language::Captured);
            language.ok_or_else(|| given.error(unknown("language", text, known)))
        }
        (None, Some(source)) => Language::of_file(source.text()?)
            .ok_or_else(|| source.error("the extension does not tell the language; set `language`")),
        (None, None) => Err(node.error("give the kernel a `source`, or a `generator` and a `language`")),
    }
}

pub(super) fn flags(node: &Node, names: &Names) -> Result<Vec<Expr>, Invalid> {
    let mut follows_define = false;
    let read = |flag: &Node| {
        let text = flag.text()?;
        let expr = flag.blame(names.flag(text, follows_define));
        follows_define = matches!(text.trim(), "-D" | "--define-macro");
        expr
    };
    node.list("flags").iter().map(read).collect()
}

pub(super) struct Reader<'a> {
    pub names: &'a Names,
    pub space: &'a Space,
    pub declarations: &'a [Declaration<'a>],
    pub collector: Collector,
}

impl Reader<'_> {
    /// Its macros are only those of `defines`, so far.
    pub(super) fn launch(&mut self, node: &Node) -> Result<Launch, Invalid> {
        let (language, names) = (language(node)?, self.names);
        let misplaced = match language {
            Language::Cuda | Language::Captured => &["compiler", "returns_time"][..],
            Language::Opencl => &["compiler", "returns_time", "shared_memory", "template_args"],
            Language::Cpp | Language::CudaHost => &["block", "grid", "grid_divisors", "shared_memory"],
            Language::C | Language::Fortran => {
                &["block", "grid", "grid_divisors", "shared_memory", "template_args"]
            }
        };
        if let Some((name, setting)) = misplaced.iter().find_map(|name| Some((name, node.get(name)?))) {
            return Err(setting.error(format_args!("`{name}` has no meaning in {language}")));
        }
        let mut add = |setting| -> Result<Vec<String>, Invalid> {
            node.list(setting).iter().map(|file| file.blame(self.collector.add_file(file.text()?))).collect()
        };
        let (mut pre_includes, _) = (add("source")?, add("files")?);
        let generator: Vec<_> =
            node.list("generator").iter().map(|word| word.template(names)).collect::<Result<_, _>>()?;
        let source = match (generator.is_empty(), language) {
            (true, _) => pre_includes.pop().ok_or_else(|| node.error("`source` is missing"))?,
            (false, Language::Fortran) => format!("{GENERATED}.f90"),
            (false, _) => format!("{GENERATED}.txt"),
        };
        let defines =
            node.table("defines")?.iter().map(|(name, value)| Ok((name.clone(), value.expression(names)?)));
        let mut launch = Launch {
            kernel: node.need("name")?.name()?,
            language,
            source,
            pre_includes,
            generator,
            compiler: node.get("compiler").map(|compiler| compiler.template(names)).transpose()?,
            flags: flags(node, names)?,
            defines: defines.collect::<Result<_, Invalid>>()?,
            template_arguments: node
                .list("template_args")
                .iter()
                .map(|item| item.expression(names))
                .collect::<Result<_, _>>()?,
            shared_memory: node.get("shared_memory").map_or(Ok(0.into()), |bytes| bytes.expression(names))?,
            arguments: self.arguments(node, language)?,
            symbols: self.symbols(language),
            returns: node.truth("returns_time")? == Some(true),
            ..Launch::default()
        };
        if !language.is_host_code() {
            (launch.block, launch.grid) = self.geometry(node)?;
        }
        Ok(launch)
    }

    fn symbols(&self, language: Language) -> BTreeMap<String, Argument> {
        let all = self.declarations.iter().filter(|_| language == Language::Cuda);
        all.filter_map(|declared| Some((declared.symbol?.to_owned(), declared.argument.clone()))).collect()
    }

    /// By default all, but those that a CUDA kernel gets as symbols.
    fn arguments(&self, node: &Node, language: Language) -> Result<Vec<Argument>, Invalid> {
        let pass = |declared: &Declaration<'_>, expected: bool| match &declared.argument {
            Argument::Array { buffer, .. } if expected => Ok(Argument::Expected { buffer: *buffer }),
            Argument::Array { .. } => Ok(declared.argument.clone()),
            _ if expected => Err(node.error(format_args!("`{}` is no array", declared.name))),
            Argument::Computed { .. } if !(declared.is_vector && language.is_host_code()) => {
                Ok(declared.argument.clone())
            }
            Argument::Local { .. } if language == Language::Opencl => Ok(declared.argument.clone()),
            _ => Err(node.error(format_args!(
                "`{}` cannot be passed in {language}; list the `arguments`",
                declared.name
            ))),
        };
        let Some(listed) = node.get("arguments") else {
            let passed = self
                .declarations
                .iter()
                .filter(|declared| declared.symbol.is_none() || language != Language::Cuda);
            return passed.map(|declared| pass(declared, false)).collect();
        };
        let find = |item: &Node| {
            let text = item.text()?;
            let name = text.strip_prefix("expected(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
            match self.declarations.iter().find(|declared| declared.name == name) {
                Some(declared) => pass(declared, name != text),
                None => Err(item.error(unknown("argument", name, self.declarations.iter().map(|d| d.name)))),
            }
        };
        listed.items().iter().map(find).collect()
    }

    fn geometry(&self, node: &Node) -> Result<([Expr; 3], [Expr; 3]), Invalid> {
        let axes = |name| match node.list(name) {
            [] => Ok(None),
            items if items.len() > 3 => Err(items[3].error("there are at most three axes")),
            items => items.iter().map(|item| self.product(item)).collect::<Result<Vec<_>, _>>().map(Some),
        };
        // Kernel Tuner's names.
        let usual = ["x", "y", "z"]
            .map(|axis| format!("block_size_{axis}"))
            .map(|name| self.space.names().contains(&name).then_some(name));
        let usual = usual.iter().rposition(Option::is_some).map(|last| {
            usual[..=last].iter().map(|name| name.clone().map_or(1.into(), Expr::Parameter)).collect()
        });
        let block = axes("block")?
            .or(usual)
            .ok_or_else(|| node.error("give a `block`, or a parameter called block_size_x"))?;
        let grid = match (axes("grid")?, axes("grid_divisors")?) {
            (Some(grid), None) => grid,
            (None, divisors) => {
                let divisors = divisors.unwrap_or_else(|| block.clone()).into_iter().enumerate();
                divisors.map(|(axis, divisor)| Expr::ProblemSize(axis).ceil_div(divisor)).collect()
            }
            _ => return Err(node.error("give only one of `grid` and `grid_divisors`")),
        };
        let padded =
            |axes: Vec<Expr>| std::array::from_fn(|axis| axes.get(axis).cloned().unwrap_or(1.into()));
        Ok((padded(block), padded(grid)))
    }

    /// An expression, or a list of factors.
    fn product(&self, node: &Node) -> Result<Expr, Invalid> {
        let mut factors: Vec<_> =
            node.items().iter().map(|factor| factor.expression(self.names)).collect::<Result<_, _>>()?;
        Ok(if factors.len() > 1 {
            Expr::Call(Function::Multiply, factors)
        } else {
            factors.pop().unwrap_or(1.into())
        })
    }
}
