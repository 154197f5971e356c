//! What a kernel is called with, as a problem declares it.

use serde::{Deserialize, Serialize};

use super::{Buffer, Element, Passed, TensorMap, Texture};
use crate::expr::{Expr, Scope};
use crate::space::Config;
use crate::{Invalid, Value, invalid};

pub(crate) const MAX_ARGUMENTS: usize = 1024;
/// The width of a pointer, and of a texture object.
pub(crate) const ADDRESS_BYTES: usize = 8;
/// No struct needs to be aligned to more than a page.
const MAX_ALIGNMENT: usize = 4096;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Scalar {
        type_name: String,
        bytes: Vec<u8>,
    },
    /// `buffer` is a position in the problem's buffers.
    Array {
        type_name: String,
        buffer: usize,
    },
    /// A number, or a vector of them, that may depend on the configuration.
    Computed {
        element: Element,
        components: Vec<Expr>,
    },
    /// OpenCL's local memory.
    Local {
        bytes: Expr,
    },
    /// The reference of a buffer, for a checker.
    Expected {
        buffer: usize,
    },
    Null,
    /// A pointer into an array. The offset counts elements, with each component of a vector as one.
    View {
        buffer: usize,
        offset: Expr,
    },
    /// A struct that is passed by value. Only C and C++ need the name of its type.
    Struct {
        type_name: Option<String>,
        fields: Vec<Field>,
    },
    TensorMap(Box<TensorMap>),
    Texture(Texture),
    /// One of several, for a number whose type depends on the configuration.
    Choice {
        index: Expr,
        options: Vec<Argument>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub value: Argument,
    /// In bytes.
    pub alignment: Expr,
}

/// Where the fields of a struct lie, by C's rules.
struct Layout {
    offsets: Vec<usize>,
    bytes: usize,
}

/// How host code or a shader gets an argument.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Passing {
    Pointer,
    Number(Element),
    /// A 64-bit integer that is always 0, and so also serves as a null pointer.
    Zero(Element),
    Struct {
        type_name: String,
        bytes: usize,
    },
}

impl Argument {
    /// `buffers` are the problem's, in the configuration's precision.
    pub fn pass(&self, scope: Scope<'_>, config: &Config, buffers: &[Buffer]) -> Result<Passed, Invalid> {
        Ok(match self {
            Self::Scalar { bytes, .. } => Passed::Bytes(bytes.clone()),
            Self::Array { buffer, .. } => Passed::Buffer(*buffer),
            Self::Expected { buffer } => Passed::Expected(*buffer),
            Self::Null => Passed::Null,
            Self::Texture(texture) => Passed::Texture(texture.clone()),
            Self::Choice { .. } => self.chosen(scope, config)?.pass(scope, config, buffers)?,
            Self::Local { bytes } => {
                let bytes = bytes.evaluate(scope, &config.0)?.to_int()?;
                Passed::Local(
                    bytes.try_into().map_err(|_| Invalid(format!("{bytes} bytes of local memory")))?,
                )
            }
            Self::Computed { element, components } => {
                let mut bytes = vec![0; element.bytes() * components.len()];
                for (component, into) in components.iter().zip(bytes.chunks_exact_mut(element.bytes())) {
                    element.store(&component.evaluate(scope, &config.0)?, into)?;
                }
                Passed::Bytes(bytes)
            }
            Self::View { buffer, offset } => {
                let array = &buffers[*buffer];
                let offset = offset.evaluate(scope, &config.0)?.to_int()?;
                if !(0..=array.elements() as i64).contains(&offset) {
                    invalid!(
                        "the offset {offset} is outside the {} elements of `{}`",
                        array.elements(),
                        array.name
                    );
                }
                Passed::View { buffer: *buffer, offset: offset as usize * array.element.bytes() }
            }
            Self::Struct { fields, .. } => {
                let Layout { offsets, bytes } = lay_out(fields, scope, config)?;
                let values = fields.iter().map(|field| field.value.pass(scope, config, buffers));
                let values = values.collect::<Result<Vec<_>, _>>()?;
                Passed::Struct { bytes, fields: offsets.into_iter().zip(values).collect() }
            }
            Self::TensorMap(map) => {
                let array = &buffers[map.buffer];
                let tiling = map.tiling(scope, config, array.element);
                let fitting =
                    tiling.and_then(|tiling| tiling.check_within(array.initial.bytes()).map(|()| tiling));
                Passed::TensorMap(
                    fitting
                        .map_err(|error| error.within(format_args!("the tensor map of `{}`", array.name)))?,
                )
            }
        })
    }

    /// Itself or, if it is a choice, the configuration's option.
    pub fn chosen(&self, scope: Scope<'_>, config: &Config) -> Result<&Self, Invalid> {
        match self {
            Self::Choice { index, options } => index.choose(options, scope, &config.0)?.chosen(scope, config),
            _ => Ok(self),
        }
    }

    pub(super) fn passing(&self, scope: Scope<'_>, config: &Config) -> Result<Passing, Invalid> {
        let chosen = self.chosen(scope, config)?;
        let by_value = |type_name: &str| {
            Ok(Passing::Struct { type_name: type_name.into(), bytes: chosen.bytes(scope, config)? })
        };
        match chosen {
            Self::Computed { element, .. } if self.is_null() => Ok(Passing::Zero(*element)),
            Self::Computed { element, .. } => Ok(Passing::Number(*element)),
            Self::Texture(_) => Ok(Passing::Number(Element::U64)),
            Self::TensorMap(_) => by_value("CUtensorMap"),
            Self::Struct { type_name, .. } => by_value(type_name.as_deref().unwrap_or_default()),
            _ => Ok(Passing::Pointer),
        }
    }

    /// Its size as a parameter or as a field.
    fn bytes(&self, scope: Scope<'_>, config: &Config) -> Result<usize, Invalid> {
        Ok(match self.chosen(scope, config)? {
            Self::Scalar { bytes, .. } => bytes.len(),
            Self::Computed { element, components } => element.bytes() * components.len(),
            Self::Struct { fields, .. } => lay_out(fields, scope, config)?.bytes,
            Self::TensorMap(_) => TensorMap::BYTES,
            _ => ADDRESS_BYTES,
        })
    }

    /// Whether it is a null pointer, or an integer that has all the bits of one.
    pub(super) fn is_null(&self) -> bool {
        match self {
            Self::Computed { element: Element::I64 | Element::U64, components } => {
                components[..] == [Expr::Literal(Value::Int(0))]
            }
            other => *other == Self::Null,
        }
    }

    /// Whether it is of a kind that problems have had since format 2.
    pub fn is_plain(&self) -> bool {
        match self {
            Self::Computed { element, .. } => !matches!(element, Element::E4m3 | Element::E5m2),
            Self::Scalar { .. } | Self::Array { .. } | Self::Local { .. } | Self::Expected { .. } => true,
            _ => false,
        }
    }

    /// The array that it stands for.
    pub fn buffer(&self) -> Option<usize> {
        match self {
            Self::Array { buffer, .. } | Self::Expected { buffer } | Self::View { buffer, .. } => {
                Some(*buffer)
            }
            Self::TensorMap(map) => Some(map.buffer),
            Self::Texture(texture) => Some(texture.buffer),
            _ => None,
        }
    }

    /// Itself, and all the fields and options inside it.
    pub fn parts(&self) -> Vec<&Self> {
        let inner: Vec<&Self> = match self {
            Self::Struct { fields, .. } => fields.iter().map(|field| &field.value).collect(),
            Self::Choice { options, .. } => options.iter().collect(),
            _ => Vec::new(),
        };
        [self].into_iter().chain(inner.into_iter().flat_map(Self::parts)).collect()
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        let mut all = Vec::new();
        for part in self.parts() {
            match part {
                Self::Computed { components, .. } => all.extend(components),
                Self::Local { bytes: one }
                | Self::View { offset: one, .. }
                | Self::Choice { index: one, .. } => all.push(one),
                Self::Struct { fields, .. } => all.extend(fields.iter().map(|field| &field.alignment)),
                Self::TensorMap(map) => all.extend(map.expressions()),
                _ => {}
            }
        }
        all
    }
}

fn lay_out(fields: &[Field], scope: Scope<'_>, config: &Config) -> Result<Layout, Invalid> {
    let mut offsets = Vec::new();
    let mut end: usize = 0;
    let mut strictest = 1;
    for field in fields {
        let alignment = field.alignment.evaluate(scope, &config.0)?.to_int()? as usize;
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
            invalid!("an alignment is a power of two up to {MAX_ALIGNMENT}");
        }
        let offset = end.next_multiple_of(alignment);
        offsets.push(offset);
        end = offset + field.value.bytes(scope, config)?;
        strictest = strictest.max(alignment);
    }
    Ok(Layout { offsets, bytes: end.next_multiple_of(strictest) })
}
