//! The values of a shader's specialization constants in one configuration.

use anyhow::{Context, bail, ensure};
use ash::vk;
use tunefleet_measure::Step;
use tunefleet_shared::problem::{Element, Passed};

use super::reflection::{Shader, Specialized};

#[derive(Default)]
pub(super) struct Specialization {
    pub values: Specialized,
    /// The same values as the driver takes them: their bytes, and where each one lies.
    pub data: Vec<u8>,
    pub entries: Vec<vk::SpecializationMapEntry>,
}

impl Specialization {
    /// The step's own constants, and its block for those that set the work group. It fails unless the shader's work
    /// group then is the block, since the grid has been worked out for that.
    pub(super) fn of(shader: &Shader, step: &Step) -> anyhow::Result<Self> {
        let mut specialization = Self::default();
        for (name, value) in &step.symbols {
            let ([constant], Passed::Bytes(double)) = (&step.binary.variables_called(name)[..], value) else {
                bail!("the shader has no specialization constant `{name}`");
            };
            specialization
                .set(shader, constant.symbol.parse()?, double)
                .with_context(|| format!("the constant `{name}`"))?;
        }
        let block = step.geometry.block;
        for (number, side) in shader.work_group_constants().into_iter().zip(block) {
            if let Some(number) = number.filter(|number| !specialization.values.contains_key(number)) {
                specialization.set(shader, number, &f64::from(side).to_le_bytes())?;
            }
        }
        if let Some(declared) = shader.work_group(&specialization.values) {
            ensure!(
                declared == block.map(u64::from),
                "the shader's work group is {declared:?}, and its `block` is {block:?}"
            );
        }
        Ok(specialization)
    }

    /// Adds a constant, given its value as a double.
    fn set(&mut self, shader: &Shader, number: u32, double: &[u8]) -> anyhow::Result<()> {
        ensure!(!self.values.contains_key(&number), "it is set twice, by its name and by its number");
        let element = shader.constant_type(number).context("its type is not a number")?;
        let bytes = Element::F64.convert(double.into(), element)?;
        self.values
            .insert(number, bytes.iter().rev().fold(0, |bits, &byte| bits << u8::BITS | u64::from(byte)));
        self.entries.push(vk::SpecializationMapEntry {
            constant_id: number,
            offset: self.data.len() as u32,
            size: bytes.len(),
        });
        self.data.extend(bytes);
        Ok(())
    }
}
