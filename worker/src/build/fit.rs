//! Compares what has been compiled with what the problem asks for.

use std::sync::Arc;

use tunefleet_shared::problem::{Binary, Launch, Mismatch, Problem};

/// All that does not fit in the launches of a configuration, given a binary for each.
pub(crate) fn of_kernels(problem: &Problem, binaries: &[Arc<Binary>]) -> Vec<Mismatch> {
    let mut mismatches = Vec::new();
    for (launch, binary) in problem.launches.iter().zip(binaries) {
        mismatches.extend(of_call(problem, launch, binary));
        mismatches.extend(binary.signature.as_ref().and_then(|signature| signature.time_mismatch(launch)));
        mismatches.extend(redefined_parameter(problem, launch, binary));
    }
    let names = problem.launches.first().into_iter().flat_map(|launch| launch.symbols.keys());
    mismatches.extend(names.filter_map(|name| unclear_variable(name, binaries)));
    mismatches
}

/// All that does not fit between a launch's arguments and its function. It is all that is asked of a reference or
/// a checker, which may fix a parameter or do without a variable.
pub(crate) fn of_call(problem: &Problem, launch: &Launch, binary: &Binary) -> Vec<Mismatch> {
    binary.signature.iter().flat_map(|signature| signature.mismatches(launch, &problem.buffers)).collect()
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
fn unclear_variable(name: &str, binaries: &[Arc<Binary>]) -> Option<Mismatch> {
    let most = binaries.iter().map(|binary| binary.variables_called(name)).max_by_key(Vec::len)?;
    let text = match most.as_slice() {
        [] => format!("the compiled code has no `__device__` or `__constant__` variable `{name}`"),
        [_] => return None,
        [one, other, ..] => {
            format!("`{name}` could be `{}` or `{}`; say which in `symbol`", one.name, other.name)
        }
    };
    Some(Mismatch { is_certain: true, text })
}
