//! Finds this machine's devices.

use std::collections::{BTreeMap, BTreeSet};

use tunefleet_shared::device::{BackendKind, Device};
use tunefleet_shared::problem::{Input, Language};
use tunefleet_worker::{DeviceList, LocalDevice};

use crate::Tuner;

impl Tuner {
    /// The devices of every back end, in the order that positions count. It notes why a back end has none.
    pub async fn local_devices(&self) -> Vec<Device> {
        let (found, missing) = self.machine.discover_all().await;
        missing.iter().for_each(|finding| self.events.note(&finding.message));
        for backend in backends_of(&found) {
            if let Err(error) = self.machine.require_compiler(backend) {
                self.events.warn(error);
            }
            self.machine.caveat(backend).inspect(|caveat| self.events.warn(caveat));
        }
        found.devices().map(|device| self.machine.with_compiler(device)).collect()
    }

    /// Starts the driver and the compilers of a language in the background, while the caller prepares its problem.
    pub fn expect(&self, language: Language) {
        self.machine.expect(language.backend());
    }

    /// The selected devices of the back ends that these problems need. It is the user's own code, so all may run.
    pub(crate) async fn open_devices_for(
        &self,
        inputs: &[Input],
        selectors: &[String],
        verbose: bool,
    ) -> anyhow::Result<Vec<LocalDevice>> {
        let needed = backends_needed(inputs);
        let mut found = DeviceList::default();
        let mut missing = BTreeMap::new();
        for &backend in &needed {
            match self.machine.discover(backend).await {
                Ok(list) => {
                    found.append(list);
                    self.machine.require_compiler(backend)?;
                }
                Err(error) => drop(missing.insert(backend, error)),
            }
        }
        // A problem that two back ends can run needs only one of them.
        for needs in inputs.iter().map(|input| input.problem.needs()) {
            if needs.backends().all(|backend| missing.contains_key(&backend)) {
                let causes: Vec<_> =
                    needs.backends().map(|backend| format!("{:#}", missing[&backend])).collect();
                anyhow::bail!(
                    "cannot run it here (`check` and `--replay` need no GPU): {}",
                    causes.join("; ")
                );
            }
        }
        // A position counts the devices of all back ends.
        if !selectors.is_empty() {
            let is_known =
                |selector: &String| selector.parse().is_ok_and(|position| found.has_final_position(position));
            let all =
                if selectors.iter().all(is_known) { found } else { self.machine.discover_all().await.0 };
            found = all.select(selectors)?;
            found.retain(|device| needed.contains(&device.class.backend));
        }
        let selected = backends_of(&found);
        if let Some(input) = inputs
            .iter()
            .find(|input| !input.problem.needs().backends().any(|backend| selected.contains(&backend)))
        {
            anyhow::bail!(
                "{}: none of the selected devices runs {}",
                input.path.display(),
                input.problem.needs().backend
            );
        }
        Ok(self.machine.open(found.allow_host_code(true), verbose))
    }
}

pub(crate) fn backends_needed(inputs: &[Input]) -> BTreeSet<BackendKind> {
    inputs.iter().flat_map(|input| input.problem.needs().backends()).collect()
}

pub(crate) fn backends_of(list: &DeviceList) -> BTreeSet<BackendKind> {
    list.devices().map(|device| device.class.backend).collect()
}
