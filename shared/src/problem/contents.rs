//! What an array holds: a file, or a recipe that each worker follows for itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Blob, Element, Problem};
use crate::device::Attributes;
use crate::expr::{Expr, Scope};
use crate::space::Parameter;
use crate::{Digest, Invalid, Value, invalid};

/// Each run of this many elements has its own random stream, so it is part of the stored format.
const RUN: usize = 1 << 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Contents {
    Stored(Blob),
    Made { bytes: u64, element: Element, fill: Fill },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fill {
    /// Uniform from `low` to below `high`.
    Random { seed: u64, low: f64, high: f64 },
    /// Of the index `i`, and of the initial elements of other arrays at that index, by their names.
    Formula(Expr),
    /// What the problem's reference computes.
    Reference,
}

impl Default for Contents {
    fn default() -> Self {
        Self::Made { bytes: 0, element: Element::Byte, fill: Fill::Formula(0.into()) }
    }
}

impl From<Blob> for Contents {
    fn from(blob: Blob) -> Self {
        Self::Stored(blob)
    }
}

impl Contents {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Stored(Blob { bytes, .. }) | Self::Made { bytes, .. } => *bytes,
        }
    }

    pub(super) fn blob(&self) -> Option<&Blob> {
        match self {
            Self::Stored(blob) => Some(blob),
            Self::Made { .. } => None,
        }
    }

    /// The buffers that its formula reads.
    pub(super) fn reads(&self, problem: &Problem) -> Vec<usize> {
        let Self::Made { fill: Fill::Formula(formula), .. } = self else { return Vec::new() };
        formula
            .reads(&problem.buffers.iter().map(|buffer| Parameter::named(&buffer.name)).collect::<Vec<_>>())
    }

    pub fn read(&self, problem: &Problem, files: &BTreeMap<Digest, PathBuf>) -> Result<Vec<u8>, Invalid> {
        let (element, fill) = match self {
            Self::Made { element, fill, .. } => (*element, fill),
            Self::Stored(blob) => {
                let Some(path) = files.get(&blob.digest) else { invalid!("a data file is missing") };
                return blob.read(path).map_err(|error| Invalid::from(error).within(path.display()));
            }
        };
        let mut contents = Vec::new();
        contents.try_reserve_exact(self.bytes() as usize).map_err(|error| Invalid(error.to_string()))?;
        // The first write to each page costs more than making its contents, so all cores share that too.
        contents.par_extend(rayon::iter::repeat_n(0, self.bytes() as usize).with_min_len(RUN));
        let runs = contents.par_chunks_mut(RUN * element.bytes()).enumerate();
        match fill {
            Fill::Reference => invalid!("the reference has not been computed"),
            Fill::Formula(formula) if *formula == Expr::default() => {}
            Fill::Formula(Expr::Literal(value)) => {
                let mut one = vec![0; element.bytes()];
                element.store(value, &mut one)?;
                let run = one.repeat(RUN);
                runs.for_each(|(_, bytes)| bytes.copy_from_slice(&run[..bytes.len()]));
            }
            Fill::Random { seed, low, high } => runs.try_for_each(|(run, bytes)| {
                let mut random = ChaCha8Rng::seed_from_u64(*seed);
                random.set_stream(run as u64);
                let mut draw =
                    || low + (high - low) * ((random.next_u64() >> 11) as f64 / (1u64 << 53) as f64);
                // The commonest type has a loop of its own, which is several times quicker.
                if element == Element::F32 {
                    bytes.as_chunks_mut().0.fill_with(|| (draw() as f32).to_le_bytes());
                    return Ok(());
                }
                bytes.chunks_exact_mut(element.bytes()).try_for_each(|into| {
                    let number = draw();
                    element
                        .store(&Value::Float(if element.is_float() { number } else { number.floor() }), into)
                })
            })?,
            Fill::Formula(formula) => {
                let others =
                    Vec::from_iter(self.reads(problem).into_iter().map(|other| &problem.buffers[other]));
                let names = ["i"].into_iter().chain(others.iter().map(|other| other.name.as_str()));
                let parameters = &names.map(Parameter::named).collect::<Vec<_>>();
                let formula =
                    formula.bind(Scope { parameters, size: problem.size, device: &Attributes::typical() })?;
                let data = others.iter().map(|other| other.initial.read(problem, files));
                let data = data.collect::<Result<Vec<_>, _>>()?;
                runs.try_for_each(|(run, bytes)| {
                    let mut values = vec![Value::Int(0); parameters.len()];
                    for (index, into) in (run * RUN..).zip(bytes.chunks_exact_mut(element.bytes())) {
                        values[0] = Value::Int(index as i64);
                        for ((value, other), data) in values[1..].iter_mut().zip(&others).zip(&data) {
                            let width = other.element.bytes();
                            let Some(bytes) = data.get(index * width..(index + 1) * width) else {
                                invalid!("`{}` has no element {index}", other.name);
                            };
                            *value = other
                                .element
                                .value(bytes)
                                .map_err(|error| error.within(format_args!("{}[{index}]", other.name)))?;
                        }
                        let stored = formula.evaluate(&values).and_then(|value| element.store(&value, into));
                        stored.map_err(|error| error.within(format_args!("for i = {index}")))?;
                    }
                    Ok(())
                })?;
            }
        }
        Ok(contents)
    }
}
