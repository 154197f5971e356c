//! A candidate's `__device__` and `__constant__` variables.
//!
//! Those that the problem gives contents get them back before each launch. The kernels of a pipeline share
//! all of them, as they would in one program.

use std::collections::HashMap;
use std::sync::Arc;

use tunefleet_cuda::driver::{DeviceVariable, DriverError, Memory, Module};
use tunefleet_measure::Step;
use tunefleet_shared::problem::Passed;

use super::arguments::Binder;

enum Contents<'a> {
    Value(Memory),
    Array(&'a Memory),
}

impl Contents<'_> {
    fn memory(&self) -> &Memory {
        match self {
            Self::Value(memory) => memory,
            Self::Array(memory) => memory,
        }
    }
}

#[derive(Default)]
pub(super) struct Variables<'a> {
    /// Those that kernels can change, each with its contents.
    resets: Vec<(DeviceVariable, Contents<'a>)>,
    /// For each step, its variables whose latest contents are in another module, each with the one there.
    handovers: Vec<Vec<(DeviceVariable, DeviceVariable)>>,
}

impl<'a> Variables<'a> {
    /// Sets the constant ones. There is a module for each step, and steps with equal code have the same.
    pub(super) fn bind(
        binder: &mut Binder<'a>,
        steps: &[Step],
        modules: &[Arc<Module>],
    ) -> anyhow::Result<Self> {
        let mut variables = Self::default();
        let mut last_users: HashMap<&str, &Arc<Module>> = HashMap::new();
        for (step, module) in steps.iter().zip(modules) {
            for (name, passed) in &step.symbols {
                for declared in step.binary.variables_called(name) {
                    let variable = module.variable(&declared.symbol)?;
                    let contents = contents_of(binder, passed)?;
                    let (given, room) = (contents.memory().bytes(), variable.bytes());
                    anyhow::ensure!(
                        given <= room,
                        "the variable `{name}` has {room} bytes, and gets {given}"
                    );
                    variable.set(contents.memory())?;
                    if !declared.is_constant {
                        variables.resets.push((variable, contents));
                    }
                }
            }
            let mut handovers = Vec::new();
            for symbol in step.binary.variables.iter().filter(|one| !one.is_constant).map(|one| &one.symbol) {
                if let Some(earlier) =
                    last_users.insert(symbol, module).filter(|earlier| !Arc::ptr_eq(earlier, module))
                {
                    handovers.push((module.variable(symbol)?, earlier.variable(symbol)?));
                }
            }
            variables.handovers.push(handovers);
        }
        Ok(variables)
    }

    pub(super) fn need_resets(&self) -> bool {
        !self.resets.is_empty()
    }

    /// Queues what must come before each launch of the candidate.
    pub(super) fn reset(&self) -> Result<(), DriverError> {
        self.resets.iter().try_for_each(|(variable, contents)| variable.set(contents.memory()))
    }

    /// Queues what must come before the step at this position.
    pub(super) fn hand_over_to(&self, step: usize) -> Result<(), DriverError> {
        self.handovers[step].iter().try_for_each(|(variable, earlier)| variable.set_from(earlier))
    }
}

fn contents_of<'a>(binder: &mut Binder<'a>, passed: &Passed) -> anyhow::Result<Contents<'a>> {
    if let Passed::Buffer(at) = passed {
        return Ok(Contents::Array(binder.arrays.initial(*at)));
    }
    let bytes = binder.bytes(passed)?;
    let memory = Memory::on_device(binder.arrays.gpu.context, bytes.len())?;
    memory.write(&bytes)?;
    Ok(Contents::Value(memory))
}
