//! `[arguments]`: numbers, local memory, and arrays with what they must hold afterwards.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::node::Node;
use super::types::Type;
use crate::data_file::DataFile;
use crate::device::Attributes;
use crate::expr::python::{Names, Term};
use crate::expr::{Expr, Function};
use crate::problem::{
    Argument, Blob, Buffer, Check, Contents, Fill, Language, MAX_BUFFER_BYTES, Method, Problem,
};
use crate::space::Space;
use crate::{Digest, Invalid, invalid, npy};

pub(super) const SETTINGS: [&str; 17] = [
    "type",
    "value",
    "length",
    "memory",
    "symbol",
    "fill",
    "random",
    "seed",
    "file",
    "output",
    "scratch",
    "expect",
    "expect_file",
    "atol",
    "rtol",
    "compare",
    "range",
];
/// The most configurations that are tried to find an array's greatest length.
const MAX_LENGTHS: u128 = 1_000_000;

/// An entry of `[arguments]`.
pub(super) struct Declaration<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    pub argument: Argument,
    /// The variable that it is copied to.
    pub symbol: Option<&'a str>,
    pub is_vector: bool,
}

pub(super) struct Reader<'a> {
    pub names: &'a Names,
    pub language: Language,
    pub data_dirs: Vec<&'a Path>,
    pub data: &'a mut BTreeMap<Digest, PathBuf>,
}

impl Reader<'_> {
    /// Adds the arrays to the problem.
    pub(super) fn read<'n>(
        &mut self,
        root: &'n Node,
        problem: &mut Problem,
    ) -> Result<Vec<Declaration<'n>>, Invalid> {
        let mut declarations = Vec::new();
        for (name, node) in root.table("arguments")? {
            let type_node = node.only(&SETTINGS)?.need("type")?;
            let kind = type_node.blame(Type::parse(type_node.text()?, self.language))?;
            let memory = node.word("memory", &["device", "constant", "local", "pinned", "mapped"])?;
            let argument = match (node.get("value"), memory) {
                (Some(value), _) => {
                    self.number(node.only(&["type", "value", "memory", "symbol"])?, value, kind)?
                }
                (None, Some("local")) if self.language == Language::Opencl => {
                    let length = node.only(&["type", "length", "memory"])?.need("length")?;
                    let factors = [self.product(length)?, (kind.bytes() as i64).into()];
                    Argument::Local { bytes: Expr::Call(Function::Multiply, factors.into()) }
                }
                (None, Some("local")) => {
                    return Err(node.error("only OpenCL has local arguments; CUDA has `shared_memory`"));
                }
                (None, _) => {
                    let buffer = self.array(name, node, kind, problem)?;
                    problem
                        .buffers
                        .push(Buffer { on_host: matches!(memory, Some("pinned" | "mapped")), ..buffer });
                    Argument::Array { type_name: type_node.text()?.into(), buffer: problem.buffers.len() - 1 }
                }
            };
            // OpenCL passes constant memory like any other.
            let implied =
                (memory == Some("constant") && self.language != Language::Opencl).then_some(name.as_str());
            let symbol = node.get("symbol").map(Node::text).transpose()?.or(implied);
            if symbol.is_some() && self.language != Language::Cuda {
                return Err(node.error("only CUDA kernels have symbols and constant variables"));
            }
            declarations.push(Declaration { name, node, argument, symbol, is_vector: kind.components > 1 });
        }
        self.expectations(root, &declarations, problem)?;
        Ok(declarations)
    }

    fn number(&self, node: &Node, value: &Node, kind: Type) -> Result<Argument, Invalid> {
        let mut components = self.expressions(value)?;
        if components.len() as u64 != kind.components {
            return Err(node
                .error(format_args!("its type needs {} values; an array has a `length`", kind.components)));
        }
        components.resize(kind.stride as usize, 0.into());
        for known in components.iter().filter_map(|component| self.names.constant(component).ok()) {
            value.blame(kind.element.store(&known, &mut vec![0; kind.element.bytes()]))?;
        }
        Ok(Argument::Computed { element: kind.element, components })
    }

    fn expressions(&self, node: &Node) -> Result<Vec<Expr>, Invalid> {
        node.items().iter().map(|item| item.expression(self.names)).collect()
    }

    fn product(&self, extents: &Node) -> Result<Expr, Invalid> {
        Ok(Expr::Call(Function::Multiply, [vec![1.into()], self.expressions(extents)?].concat()))
    }

    fn array(&mut self, name: &str, node: &Node, kind: Type, problem: &Problem) -> Result<Buffer, Invalid> {
        let (element, names) = (kind.element, self.names);
        let length = node
            .get("length")
            .map(|length| length.blame(greatest(&self.product(length)?, problem)))
            .transpose()?;
        let mut shape = node
            .list("length")
            .iter()
            .map(|axis| axis.count(names))
            .collect::<Result<Vec<_>, _>>()
            .unwrap_or_default();
        let bytes = length.map(|length| length.saturating_mul(kind.bytes()));
        if bytes > Some(MAX_BUFFER_BYTES) {
            return Err(node
                .error(format_args!("`{name}` is larger than the limit of {} GiB", MAX_BUFFER_BYTES >> 30)));
        }
        let made = |fill| match bytes {
            Some(bytes) => Ok(Contents::Made { bytes, element, fill }),
            None => Err(node.error(format_args!("`{name}` needs a `value`, a `length` or a `file`"))),
        };
        let initial = match ["fill", "random", "file"].map(|source| node.get(source)) {
            [None, None, None] => made(Fill::Formula(0.into()))?,
            [Some(fill), None, None] => made(Fill::Formula(self.formula(fill, &[])?))?,
            [None, Some(bounds), None] => {
                // By default, arrays differ from each other and stay the same when others are added.
                let own =
                    name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into()));
                let seed = node.get("seed").map_or(Ok(own), |seed| seed.count(names))?;
                match bounds.items() {
                    [low, high] if low.number(names)? < high.number(names)? => {
                        made(Fill::Random { seed, low: low.number(names)?, high: high.number(names)? })?
                    }
                    _ => return Err(bounds.error("write the bounds as random = [low, high]")),
                }
            }
            [None, None, Some(file)] => {
                let (blob, stored_shape) = file.blame(self.file(file, kind, bytes))?;
                if !stored_shape.is_empty() {
                    shape = stored_shape;
                }
                blob.into()
            }
            _ => return Err(node.error("give only one of `fill`, `random` and `file`")),
        };
        let range = match node.list("range") {
            [] => None,
            [start, end] => Some(
                start.count(names)?.saturating_mul(kind.stride)
                    ..end.count(names)?.saturating_mul(kind.stride),
            ),
            _ => return Err(node.error("write the elements to compare as range = [start, stop]")),
        };
        if self.language == Language::Fortran {
            shape.clear();
        }
        Ok(Buffer { name: name.to_owned(), element, initial, range, shape, ..Buffer::default() })
    }

    fn formula(&self, node: &Node, arrays: &[Buffer]) -> Result<Expr, Invalid> {
        let mut names = self.names.clone();
        let tunable: Vec<_> =
            names.terms.extract_if(.., |_, term| matches!(term, Term::Parameter(..))).collect();
        names.terms.extend(tunable.into_iter().filter_map(|(name, term)| match term {
            Term::Parameter(_, values) if values.len() == 1 => {
                Some((name, Term::One(values[0].clone().into())))
            }
            _ => None,
        }));
        names.terms.extend(arrays.iter().map(|array| (array.name.clone(), Term::Array(array.name.clone()))));
        names.terms.insert("i".into(), Term::One(Expr::Parameter("i".into())));
        node.expression(&names)
    }

    /// With the shape that the file states.
    fn file(&mut self, node: &Node, kind: Type, bytes: Option<u64>) -> Result<(Blob, Vec<u64>), Invalid> {
        let name =
            self.names.constant(&self.names.template(node.value()?.to_string().as_str())?)?.to_string();
        let (DataFile { path, mut blob }, mut shape) =
            (DataFile::read(&name, None, &self.data_dirs)?, Vec::new());
        match name.to_ascii_lowercase().rsplit('.').collect::<Vec<_>>()[..] {
            ["npy", ..] => {
                let header = npy::read_header(&path, kind.element).map_err(|error| error.within(&name))?;
                if header.is_column_major && self.language != Language::Fortran {
                    invalid!("{name} is in Fortran's order; save it with ascontiguousarray");
                } else if blob.bytes - header.bytes != header.data_bytes {
                    invalid!("{name} does not have the {} bytes that its header states", header.data_bytes);
                }
                (blob.offset, blob.bytes, shape) = (header.bytes, header.data_bytes, header.shape);
            }
            ["gz", "npy", ..] | ["npz" | "csv" | "txt", ..] => {
                invalid!("{name}: an array is a .npy file, or raw bytes")
            }
            _ => {}
        }
        if let Some(bytes) = bytes.filter(|&bytes| bytes != blob.bytes) {
            invalid!("{name} has {} bytes, and the array has {bytes}", blob.bytes);
        }
        self.data.insert(blob.digest, path);
        Ok((blob, shape))
    }

    fn expectations(
        &mut self,
        root: &Node,
        all: &[Declaration<'_>],
        problem: &mut Problem,
    ) -> Result<(), Invalid> {
        let mut any_output = false;
        for Declaration { node, argument, symbol, .. } in all {
            let Some(at) = argument.buffer() else { continue };
            let (bytes, element) = (problem.buffers[at].initial.bytes(), problem.buffers[at].element);
            let (is_scratch, is_output) =
                (node.truth("scratch")? == Some(true), node.truth("output")? == Some(true));
            let made = |fill| Some(Contents::Made { bytes, element, fill });
            let reference = match (node.get("expect"), node.get("expect_file")) {
                (None, None) => {
                    made(Fill::Reference).filter(|_| is_output && root.get("reference").is_some())
                }
                (Some(formula), None) => made(Fill::Formula(self.formula(formula, &problem.buffers)?)),
                (None, Some(file)) => {
                    let kind = Type { element, components: 1, stride: 1 };
                    Some(file.blame(self.file(file, kind, Some(bytes)))?.0.into())
                }
                _ => return Err(node.error("give only one of `expect` and `expect_file`")),
            };
            if (is_output || reference.is_some()) && (is_scratch || symbol.is_some()) {
                return Err(node.error("an output cannot be scratch or a symbol"));
            }
            any_output |= is_output || reference.is_some();
            let buffer = &mut problem.buffers[at];
            match reference {
                Some(reference) => (buffer.check, buffer.method) = self.comparison(node, reference)?,
                None if ["atol", "rtol", "compare"].iter().any(|name| node.get(name).is_some()) => {
                    return Err(node.error(
                        "there is nothing to compare it with; give `expect`, or `output` and a [reference]",
                    ));
                }
                None if is_output || is_scratch => buffer.lacks_reference = is_output,
                None => (buffer.check, buffer.read_only) = (Check::Unchanged, true),
            }
            node.blame(buffer.validate())?;
        }
        // Where nothing is called an output, any array may be one.
        for buffer in problem.buffers.iter_mut().filter(|_| !any_output) {
            (buffer.check, buffer.read_only) = (Check::Skip, false);
        }
        Ok(())
    }

    fn comparison(&self, node: &Node, reference: Contents) -> Result<(Check, Method), Invalid> {
        let [atol, rtol] = ["atol", "rtol"].map(|name| match node.get(name) {
            Some(given) if given.number(self.names)? < 0.0 => Err(given.error("a tolerance is 0 or more")),
            given => given.map(|given| given.number(self.names)).transpose(),
        });
        let (atol, rtol, method) =
            match (node.word("compare", &["close", "absolute", "relative", "sum"])?, atol?, rtol?) {
                (None | Some("close"), atol, rtol) => (atol, rtol, Method::Elements),
                (Some("absolute"), atol @ Some(_), None) => (atol, Some(0.0), Method::Elements),
                (Some("relative"), None, rtol @ Some(_)) => (Some(0.0), rtol, Method::Elements),
                (Some("sum"), atol @ Some(_), None) => (atol, Some(0.0), Method::Sum),
                _ => {
                    return Err(
                        node.error("`absolute` and `sum` take just `atol`, and `relative` takes just `rtol`")
                    );
                }
            };
        Ok((Check::Close { reference, atol, rtol }, method))
    }
}

/// The greatest value of a length, under the restrictions that read only its parameters.
fn greatest(length: &Expr, problem: &Problem) -> Result<u64, Invalid> {
    let Space { parameters, restrictions, .. } = &problem.space;
    let reads = length.reads(parameters);
    if length.reads_device() {
        invalid!("a length cannot depend on the device");
    }
    let applies = |restriction: &&Expr| {
        !restriction.reads_device() && restriction.reads(parameters).iter().all(|at| reads.contains(at))
    };
    let space = Space {
        parameters: reads.iter().map(|&at| parameters[at].clone()).collect(),
        restrictions: restrictions.iter().filter(applies).cloned().collect(),
        ..Space::default()
    };
    let (part, device) = (Problem { size: problem.size, space, ..Problem::default() }, Attributes::typical());
    let (domain, length) = (part.domain(&device)?, length.bind(part.scope(&device))?);
    if domain.positions() > MAX_LENGTHS {
        invalid!("a length may depend on at most {MAX_LENGTHS} combinations of parameters");
    }
    (0..domain.positions()).filter_map(|position| domain.at(position)).try_fold(0, |greatest: u64, point| {
        let value = length.evaluate(&domain.config(&point).0)?;
        Ok(greatest.max(value.to_int()?.try_into().map_err(|_| Invalid(format!("{value} is no length")))?))
    })
}
