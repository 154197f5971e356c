//! The arrays of `[arguments]`, with their initial contents.

use super::arguments::Reader;
use super::node::Node;
use super::types::Type;
use crate::data_file::DataFile;
use crate::device::Attributes;
use crate::expr::python::Term;
use crate::expr::{Expr, Function};
use crate::problem::{Blob, Buffer, Contents, Fill, Language, MAX_BUFFER_BYTES, Problem};
use crate::space::Space;
use crate::{Invalid, invalid, npy};

/// The most configurations that are tried to find an array's greatest length.
const MAX_LENGTHS: u128 = 1_000_000;

impl Reader<'_> {
    pub(super) fn product(&self, extents: &Node) -> Result<Expr, Invalid> {
        Ok(Expr::Call(Function::Multiply, [vec![1.into()], extents.expressions(self.names)?].concat()))
    }

    pub(super) fn array(
        &mut self,
        name: &str,
        node: &Node,
        kind: Type,
        problem: &Problem,
    ) -> Result<Buffer, Invalid> {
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
                // The default seed comes from the array's name. So arrays differ from each other, and stay the same
                // when others are added.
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

    pub(super) fn formula(&self, node: &Node, arrays: &[Buffer]) -> Result<Expr, Invalid> {
        let mut names = node.blame(self.names.duplicate())?;
        let tunable: Vec<_> =
            names.terms.extract_if(.., |_, term| matches!(term, Term::Parameter(..))).collect();
        names.terms.extend(tunable.into_iter().filter_map(|(name, term)| match term {
            Term::Parameter(tunable) if tunable.values.len() == 1 => {
                Some((name, Term::One(tunable.values[0].clone().into())))
            }
            _ => None,
        }));
        names.terms.extend(arrays.iter().map(|array| (array.name.clone(), Term::Array(array.name.clone()))));
        names.terms.insert("i".into(), Term::One(Expr::Parameter("i".into())));
        node.stored(&names)
    }

    /// With the shape that the file states.
    pub(super) fn file(
        &mut self,
        node: &Node,
        kind: Type,
        bytes: Option<u64>,
    ) -> Result<(Blob, Vec<u64>), Invalid> {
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
