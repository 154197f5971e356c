//! Compares what has been compiled with what the problem asks for.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use tunefleet_measure::Fault;
use tunefleet_shared::device::Attributes;
use tunefleet_shared::expr::Scope;
use tunefleet_shared::problem::{Argument, Binary, Buffer, Launch, Mismatch, Precision, Problem};
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::FailureKind;

/// A problem in one configuration.
pub(crate) struct Fit<'a> {
    problem: &'a Problem,
    pub scope: Scope<'a>,
    pub config: &'a Config,
    pub precision: Precision,
    /// In that precision.
    pub buffers: Cow<'a, [Buffer]>,
}

impl<'a> Fit<'a> {
    pub(crate) fn new(
        problem: &'a Problem,
        config: &'a Config,
        device: &'a Attributes,
    ) -> Result<Self, Fault> {
        let scope = problem.scope(device);
        let precision = problem
            .precision(scope, config)
            .map_err(|error| Fault::config(FailureKind::LaunchError, error))?;
        Ok(Self { problem, scope, config, buffers: problem.buffers_in(&precision), precision })
    }

    /// All that does not fit in the launches, given a binary for each.
    pub(crate) fn of_kernels(&self, binaries: &[Arc<Binary>]) -> Vec<Mismatch> {
        let problem = self.problem;
        let mut mismatches = Vec::new();
        for (launch, binary) in problem.launches.iter().zip(binaries) {
            mismatches.extend(self.of_call(launch, binary));
            mismatches
                .extend(binary.signature.as_ref().and_then(|signature| signature.time_mismatch(launch)));
            mismatches.extend(redefined_parameter(problem, launch, binary));
        }
        let names: BTreeSet<_> = problem.launches.iter().flat_map(|launch| launch.symbols.keys()).collect();
        let kind = problem.language().symbol_kind();
        mismatches.extend(names.into_iter().filter_map(|name| unclear_variable(name, kind, binaries)));
        mismatches
    }

    /// All that does not fit between a launch's arguments and its function. It is all that is asked of a reference or
    /// a checker, which may fix a parameter or do without a variable.
    pub(crate) fn of_call(&self, launch: &Launch, binary: &Binary) -> Vec<Mismatch> {
        let chosen =
            |argument: &Argument| argument.chosen(self.scope, self.config).unwrap_or(argument).clone();
        let launch = Launch { arguments: launch.arguments.iter().map(chosen).collect(), ..launch.clone() };
        let of_signature =
            binary.signature.iter().flat_map(|signature| signature.mismatches(&launch, &self.buffers));
        // A view or a tensor map that fails here may still suit other configurations.
        let derived = launch.arguments.iter().filter(|argument| !argument.is_plain());
        let errors =
            derived.filter_map(|argument| argument.pass(self.scope, self.config, &self.buffers).err());
        of_signature.chain(errors.map(|error| Mismatch { is_certain: false, text: error.0 })).collect()
    }
}

/// Compilers only warn of a macro that is defined again, and then use the source's value.
fn redefined_parameter(problem: &Problem, launch: &Launch, binary: &Binary) -> Option<Mismatch> {
    let warnings = || {
        binary.log.lines().filter(|line| line.contains("redefined") || line.contains("redefinition of macro"))
    };
    let is_redefined = |name: &&String| {
        let quoted = [format!("\"{name}\""), format!("'{name}'")];
        launch.defines.contains_key(*name)
            && warnings().any(|line| quoted.iter().any(|word| line.contains(word)))
    };
    let name = problem.space.parameters.iter().map(|parameter| &parameter.name).find(is_redefined)?;
    let text = format!(
        "the source redefines the parameter `{name}`; put its own value between `#ifndef {name}` and `#endif`"
    );
    Some(Mismatch { is_certain: true, text })
}

/// One kernel of a pipeline may do without a variable, but not all of them.
fn unclear_variable(name: &str, kind: &str, binaries: &[Arc<Binary>]) -> Option<Mismatch> {
    let most = binaries.iter().map(|binary| binary.variables_called(name)).max_by_key(Vec::len)?;
    let text = match most.as_slice() {
        [] => format!("the compiled code has no {kind} `{name}`"),
        [_] => return None,
        [one, other, ..] => {
            format!("`{name}` could be `{}` or `{}`; say which in `symbol`", one.name, other.name)
        }
    };
    Some(Mismatch { is_certain: true, text })
}
