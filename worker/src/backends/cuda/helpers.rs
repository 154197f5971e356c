//! Typed launches of the kernels in `helpers.cu`.

use anyhow::anyhow;
use tunefleet_cuda::driver::{Address, Context, DriverError, Kernel, Memory, Module};
use tunefleet_measure::device::Restore;
use tunefleet_measure::guards::GUARD_BYTES;
use tunefleet_shared::problem::{Binary, Element, Geometry, Tolerance};

/// The helpers stride over their data, with enough blocks of this size to fill the largest GPU.
const BLOCK: u32 = 256;
const MAX_BLOCKS: usize = 2048;
/// One spin takes about half a millisecond, on every multiprocessor.
const SPIN_BLOCKS: usize = 256;
const SPIN_CYCLES: u64 = 1_000_000;

pub(super) struct Helpers {
    hold: Kernel,
    spin: Kernel,
    read_through: Kernel,
    restore: Kernel,
    set_guards: Kernel,
    check_guards: Kernel,
    checksum: Kernel,
    compare: Kernel,
}

type Queued = Result<(), DriverError>;

impl Helpers {
    pub(super) fn load(context: Context, binary: &Binary) -> anyhow::Result<Self> {
        let module = Module::load(context, &binary.image).map_err(|error| anyhow!(error))?;
        Ok(Self {
            hold: module.kernel("hold")?,
            spin: module.kernel("spin")?,
            read_through: module.kernel("read_through")?,
            restore: module.kernel("restore")?,
            set_guards: module.kernel("set_guards")?,
            check_guards: module.kernel("check_guards")?,
            checksum: module.kernel("checksum")?,
            compare: module.kernel("compare")?,
        })
    }

    pub(super) fn hold(&self, gate: &Memory, ticket: u32) -> Queued {
        launch(&self.hold, 1, &[gate.address(), ticket.into()])
    }

    /// Spends a fixed number of cycles on every multiprocessor.
    pub(super) fn spin(&self) -> Queued {
        launch(&self.spin, SPIN_BLOCKS * BLOCK as usize, &[SPIN_CYCLES])
    }

    pub(super) fn read_through(&self, data: &Memory) -> Queued {
        launch(&self.read_through, data.bytes() / 16, &[data.address(), data.bytes() as u64])
    }

    pub(super) fn restore(&self, to: Address, from: &Memory, how: Restore) -> Queued {
        let keep = if how == Restore::CachesOnly { u64::MAX } else { 0 };
        launch(&self.restore, from.bytes().div_ceil(16), &[to, from.address(), from.bytes() as u64, keep])
    }

    pub(super) fn set_guards(&self, data: Address, bytes: usize, pattern: u8) -> Queued {
        launch(&self.set_guards, GUARD_BYTES, &[data, bytes as u64, GUARD_BYTES as u64, pattern.into()])
    }

    /// There are two findings: for the guard before the data, and for the one after it.
    pub(super) fn check_guards(&self, data: Address, bytes: usize, pattern: u8, findings: Address) -> Queued {
        launch(
            &self.check_guards,
            GUARD_BYTES,
            &[data, bytes as u64, GUARD_BYTES as u64, pattern.into(), findings],
        )
    }

    /// Adds to the number at `total`.
    pub(super) fn checksum(&self, data: &Memory, total: Address) -> Queued {
        launch(&self.checksum, data.bytes().max(32 * 16) / 16, &[data.address(), data.bytes() as u64, total])
    }

    /// Without a tolerance, the bits must be equal.
    pub(super) fn compare(
        &self,
        found: Address,
        expected: &Memory,
        element: Element,
        tolerance: Option<Tolerance>,
        finding: Address,
    ) -> Queued {
        let Tolerance { atol, rtol } = tolerance.unwrap_or(Tolerance { atol: -1.0, rtol: 0.0 });
        let (bytes, kind, width) = (expected.bytes() as u64, element_code(element), element.bytes() as u64);
        let arguments =
            [found, expected.address(), bytes, kind, width, atol.to_bits(), rtol.to_bits(), finding];
        launch(&self.compare, expected.bytes().div_ceil(16), &arguments)
    }
}

fn launch(kernel: &Kernel, threads: usize, arguments: &[u64]) -> Queued {
    let blocks = threads.div_ceil(BLOCK as usize).clamp(1, MAX_BLOCKS) as u32;
    let block = if threads == 1 { 1 } else { BLOCK };
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.to_le_bytes()).collect();
    // SAFETY: each caller above lists its kernel's parameters, none of which is over eight bytes.
    // A narrower one reads the low bytes.
    unsafe { kernel.launch(Geometry::plain([blocks, 1, 1], [block, 1, 1]), &arguments) }
}

fn element_code(element: Element) -> u64 {
    use Element::*;
    match element {
        Byte | U8 | U16 | U32 | U64 => 0,
        I8 | I16 | I32 | I64 => 1,
        F16 => 2,
        Bf16 => 3,
        F32 => 4,
        F64 => 5,
        E4m3 => 6,
        E5m2 => 7,
    }
}
