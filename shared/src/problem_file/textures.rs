//! Arrays in `texture` or `image` memory.

use strum::VariantNames;

use super::arguments::Reader;
use super::node::Node;
use super::types::Types;
use crate::Invalid;
use crate::device::BackendKind;
use crate::problem::{AddressMode, Buffer, Element, Sampler, Texture};

pub(super) const SAMPLER_SETTINGS: [&str; 3] = ["address_mode", "filter", "normalized_coordinates"];
const WRITING_SETTINGS: [&str; 4] = ["output", "scratch", "expect", "expect_file"];

impl Reader<'_> {
    /// `position` is that of the buffer.
    pub(super) fn texture(
        &self,
        node: &Node,
        types: &Types,
        buffer: &Buffer,
        position: usize,
    ) -> Result<Texture, Invalid> {
        let backend = self.language.backend();
        if !matches!(backend, BackendKind::Cuda | BackendKind::Opencl) {
            return Err(node.error("only CUDA has textures, and only OpenCL has images"));
        }
        let channels = types.declared().components;
        let is_readable = |element: Element| {
            element.bytes() <= 4 && !matches!(element, Element::Bf16 | Element::E4m3 | Element::E5m2)
        };
        if ![1, 2, 4].contains(&channels) || !types.options.iter().all(|kind| is_readable(kind.element)) {
            return Err(node.error("a texel is 1, 2 or 4 floats, halves or integers of up to 32 bits"));
        }
        let texels = buffer.elements() / channels;
        let mut extents: Vec<u64> = buffer.shape.iter().rev().copied().collect();
        // The last axis of a NumPy file may be that of the channels.
        if extents.iter().product::<u64>() != texels && extents.first() == Some(&channels) {
            extents.remove(0);
        }
        if node.list("length").len() <= 1 && extents.is_empty() {
            extents.push(texels);
        }
        if !(1..=3).contains(&extents.len()) || extents.iter().product::<u64>() != texels || texels == 0 {
            return Err(
                node.error("a texture or an image has one to three sides, which depend on no parameter")
            );
        }
        let is_sampled = extents.len() > 1 || SAMPLER_SETTINGS.iter().any(|name| node.get(name).is_some());
        let sampler = (is_sampled && backend == BackendKind::Cuda).then(|| read_sampler(node)).transpose()?;
        if sampler.is_some() && WRITING_SETTINGS.iter().any(|name| node.get(name).is_some()) {
            return Err(node.error("a kernel cannot write to a texture"));
        }
        Ok(Texture { buffer: position, channels: channels as u32, extents, sampler })
    }
}

fn read_sampler(node: &Node) -> Result<Sampler, Invalid> {
    let address_mode = node.word("address_mode", AddressMode::VARIANTS)?.and_then(|name| name.parse().ok());
    let sampler = Sampler {
        address_mode: address_mode.unwrap_or_default(),
        interpolates: node.word("filter", &["point", "linear"])? == Some("linear"),
        is_normalized: node.truth("normalized_coordinates")? == Some(true),
    };
    // The driver would clamp instead, and not say so.
    if matches!(sampler.address_mode, AddressMode::Wrap | AddressMode::Mirror) && !sampler.is_normalized {
        return Err(node.error("`wrap` and `mirror` need `normalized_coordinates = true`"));
    }
    Ok(sampler)
}
