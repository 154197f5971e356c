//! Tensor maps, which tell Hopper's tensor memory accelerator (TMA) how to copy tiles of an array.
//!
//! All lists have the outermost axis first, as the shape of an array has. The driver takes them in reverse.

use serde::{Deserialize, Serialize};

use super::Element;
use crate::expr::{Expr, Scope};
use crate::space::Config;
use crate::{Invalid, invalid};

// These are the hardware's limits. The driver only says "invalid value", so they are checked here.
const MAX_RANK: usize = 5;
const MAX_BOX_SIDE: u64 = 256;
const ROW_ALIGNMENT: u64 = 16;
const SWIZZLES: [u64; 4] = [0, 32, 64, 128];
const L2_PROMOTIONS: [u64; 4] = [0, 64, 128, 256];

/// The offset, the shape, the strides and the box count elements.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TensorMap {
    pub buffer: usize,
    pub offset: Expr,
    pub shape: Vec<Expr>,
    /// One for each axis but the innermost. Without any, the rows follow each other.
    pub strides: Vec<Expr>,
    pub box_shape: Vec<Expr>,
    /// The span of the swizzle in bytes, or 0.
    pub swizzle: Expr,
    /// How many bytes the L2 cache fetches at a time, or 0.
    pub l2_promotion: Expr,
}

/// A tensor map in one configuration. Its offset and its strides are in bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tiling {
    pub buffer: usize,
    pub element: Element,
    pub offset: u64,
    pub shape: Vec<u64>,
    pub strides: Vec<u64>,
    pub box_shape: Vec<u64>,
    pub swizzle: u64,
    pub l2_promotion: u64,
}

impl TensorMap {
    /// The size and the alignment of a `CUtensorMap`.
    pub const BYTES: usize = 128;
    pub(crate) const ALIGNMENT: usize = 64;

    /// It fails if the hardware could not use it.
    pub fn tiling(&self, scope: Scope<'_>, config: &Config, element: Element) -> Result<Tiling, Invalid> {
        let count = |expr: &Expr| {
            let number = expr.evaluate(scope, &config.0)?.to_int()?;
            u64::try_from(number).map_err(|_| Invalid(format!("{number} is below 0")))
        };
        let counts = |exprs: &[Expr]| exprs.iter().map(count).collect::<Result<Vec<_>, _>>();
        let width = element.bytes() as u64;
        let shape = counts(&self.shape)?;
        let mut strides = counts(&self.strides)?;
        if strides.is_empty() {
            strides = (1..shape.len())
                .map(|axis| shape[axis..].iter().copied().fold(1, u64::saturating_mul))
                .collect();
        }
        let tiling = Tiling {
            buffer: self.buffer,
            element,
            offset: count(&self.offset)?.saturating_mul(width),
            shape,
            strides: strides.into_iter().map(|stride| stride.saturating_mul(width)).collect(),
            box_shape: counts(&self.box_shape)?,
            swizzle: count(&self.swizzle)?,
            l2_promotion: count(&self.l2_promotion)?,
        };
        tiling.validate().map(|()| tiling)
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let lists = self.shape.iter().chain(&self.strides).chain(&self.box_shape);
        lists.chain([&self.offset, &self.swizzle, &self.l2_promotion])
    }
}

impl Tiling {
    fn validate(&self) -> Result<(), Invalid> {
        let Self { shape, strides, box_shape, swizzle, .. } = self;
        let rank = shape.len();
        if !(1..=MAX_RANK).contains(&rank)
            || box_shape.len() != rank
            || strides.len() + 1 != rank
            || shape.contains(&0)
        {
            invalid!(
                "its shape {shape:?} needs 1 to {MAX_RANK} sides above 0, a box of as many, and one stride fewer"
            );
        }
        if box_shape.iter().any(|side| !(1..=MAX_BOX_SIDE).contains(side)) {
            invalid!("each side of its box {box_shape:?} must be from 1 to {MAX_BOX_SIDE}");
        }
        let box_row = box_shape[rank - 1] * self.element.bytes() as u64;
        let lengths = strides
            .iter()
            .map(|&stride| ("stride", stride))
            .chain([("offset", self.offset), ("box's row", box_row)]);
        for (what, bytes) in lengths {
            if !bytes.is_multiple_of(ROW_ALIGNMENT) {
                invalid!("its {what} has {bytes} bytes, and must be a multiple of {ROW_ALIGNMENT}");
            }
        }
        if !SWIZZLES.contains(swizzle) || !L2_PROMOTIONS.contains(&self.l2_promotion) {
            invalid!("`swizzle` is one of {SWIZZLES:?}, and `l2_promotion` one of {L2_PROMOTIONS:?}");
        }
        if *swizzle != 0 && box_row > *swizzle {
            invalid!("its box's row has {box_row} bytes, which is more than its swizzle of {swizzle}");
        }
        Ok(())
    }

    /// Fails if it reaches past an array of this many bytes.
    pub fn check_within(&self, bytes: u64) -> Result<(), Invalid> {
        let width = self.element.bytes() as u64;
        let steps = self.shape.iter().zip(self.strides.iter().chain([&width]));
        let last = steps
            .map(|(side, stride)| (side - 1).saturating_mul(*stride))
            .fold(self.offset, u64::saturating_add);
        if last.saturating_add(width) > bytes {
            invalid!("its shape {:?} reaches past the array's {bytes} bytes", self.shape);
        }
        Ok(())
    }
}
