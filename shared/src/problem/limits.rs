//! What a device allows a block. Configurations that exceed it are no part of the space.

use super::{Language, Launch, Problem};
use crate::Invalid;
use crate::device::{Attribute, Attributes};
use crate::expr::{Binary, Expr, Function, Unary};
use crate::space::{Count, Domain, Limit};

/// The most shared memory of a block, unless its launch opts in to more. Kernel Launcher never does.
pub const PLAIN_SHARED_BYTES: u32 = 48 << 10;
/// From compute capability 8.0, CUDA keeps this much of a multiprocessor's shared memory for each block.
const RESERVED_SHARED_BYTES: i64 = 1 << 10;

impl Problem {
    /// The valid configurations on a device. Fails if there are none.
    pub fn domain(&self, device: &Attributes) -> Result<Domain, Invalid> {
        Domain::new(&self.space, &self.limits(device), self.size, device)
    }

    /// The tests that a configuration must pass to fit the device's limits.
    pub fn tests_of_limits(&self, device: &Attributes) -> Vec<Expr> {
        self.limits(device).into_iter().map(|limit| limit.test).collect()
    }

    fn limits(&self, device: &Attributes) -> Vec<Limit> {
        self.launches.iter().flat_map(|launch| launch.limits(device)).collect()
    }

    /// How many configurations of a capture ask for more dynamic shared memory than Kernel Launcher can give, if any.
    pub fn count_over_plain_shared_memory(&self, domain: &Domain, device: &Attributes) -> Option<Count> {
        let launch = self.launches.first().filter(|launch| launch.is_plain_capture())?;
        if launch.shared_memory == Expr::default() {
            return None;
        }
        let fits = at_most(launch.shared_memory.clone(), PLAIN_SHARED_BYTES.into());
        let too_large = Limit { test: Expr::Unary(Unary::Not, fits.into()), breach: String::new() };
        let count = Domain::new(&self.space, &[too_large], self.size, device).ok()?.count();
        Some(count).filter(|count| count.configurations > 0 && domain.groups().is_empty())
    }
}

impl Launch {
    /// A capture has none: its space is the one that its application declared.
    fn limits(&self, device: &Attributes) -> Vec<Limit> {
        if !matches!(self.language, Language::Cuda | Language::Opencl | Language::Hip)
            && !self.language.is_shader()
        {
            return Vec::new();
        }
        let mut limits = Vec::new();
        for (side, attribute) in self.block.iter().zip(Attribute::BLOCK_SIDES) {
            let is_positive = Expr::Binary(Binary::Greater, side.clone().into(), Expr::from(0).into());
            limits.push(Limit { test: is_positive, breach: "a side of its block is below 1".into() });
            limits.extend(device.get(attribute).map(|most| Limit {
                test: at_most(side.clone(), most),
                breach: format!("a side of its block is over the device's {most}"),
            }));
        }
        limits.extend(device.get(Attribute::MaxThreadsPerBlock).map(|most| Limit {
            test: at_most(Expr::Call(Function::Multiply, self.block.to_vec()), most),
            breach: format!("its block has more than the device's {most} threads"),
        }));
        if let Ok(of_multiprocessor) = device.get(Attribute::MaxSharedMemoryPerMultiprocessor) {
            let reserves = device.get(Attribute::ComputeCapabilityMajor).is_ok_and(|major| major >= 8);
            let most = of_multiprocessor - if reserves { RESERVED_SHARED_BYTES } else { 0 };
            limits.push(Limit {
                test: at_most(self.shared_memory.clone(), most),
                breach: format!("its block has more than the device's {most} bytes of shared memory"),
            });
        }
        limits
    }
}

fn at_most(amount: Expr, most: i64) -> Expr {
    Expr::Binary(Binary::LessOrEqual, amount.into(), Expr::from(most).into())
}
