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
    inspect: Kernel,
}

/// What is checked of one array after a launch.
pub(super) struct Inspection<'a> {
    pub live: Address,
    pub element: Element,
    pub initial: &'a Memory,
    /// It is as long as the initial contents.
    pub reference: Option<&'a Memory>,
    /// Present if the array is compared. Without a tolerance, the bits must be equal.
    pub expected: Option<(&'a Memory, Option<Tolerance>)>,
    /// Present if its guards are checked.
    pub guard_pattern: Option<u8>,
    /// Where the first wrong element is noted, and after it the first changed byte of each guard.
    pub findings: Address,
    /// The number to which the checksums of the initial contents and the reference are added.
    pub checksum: Address,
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
            inspect: module.kernel("inspect")?,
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

    /// With a pattern, it also sets the array's guards.
    pub(super) fn restore(
        &self,
        to: Address,
        from: &Memory,
        how: Restore,
        guard_pattern: Option<u8>,
    ) -> Queued {
        let keep = if how == Restore::CachesOnly { u64::MAX } else { 0 };
        let [guard_bytes, pattern] = guard_arguments(guard_pattern);
        let threads = from.bytes().div_ceil(16).max(guard_bytes as usize);
        launch(&self.restore, threads, &[to, from.address(), from.bytes() as u64, keep, guard_bytes, pattern])
    }

    pub(super) fn inspect(&self, array: &Inspection<'_>) -> Queued {
        let bytes = array.initial.bytes();
        let [guard_bytes, pattern] = guard_arguments(array.guard_pattern);
        let tolerance = array.expected.and_then(|(_, tolerance)| tolerance);
        let Tolerance { atol, rtol } = tolerance.unwrap_or(Tolerance { atol: -1.0, rtol: 0.0 });
        let arguments = [
            array.live,
            bytes as u64,
            array.initial.address(),
            array.reference.map_or(0, Memory::address),
            array.checksum,
            guard_bytes,
            pattern,
            array.expected.map_or(0, |(memory, _)| memory.address()),
            element_code(array.element),
            array.element.bytes() as u64,
            atol.to_bits(),
            rtol.to_bits(),
            array.findings,
        ];
        // The checksum needs whole warps.
        let threads = bytes.div_ceil(16).max(guard_bytes as usize).max(BLOCK as usize);
        launch(&self.inspect, threads, &arguments)
    }
}

/// The length of each guard, which is 0 if they are to be left alone, and their pattern.
fn guard_arguments(pattern: Option<u8>) -> [u64; 2] {
    pattern.map_or([0, 0], |pattern| [GUARD_BYTES as u64, pattern.into()])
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
