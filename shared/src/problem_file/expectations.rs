//! What each array must hold after the launches, and how that is judged.

use strum::VariantNames;

use super::arguments::{Declaration, Reader};
use super::node::Node;
use super::types::Type;
use crate::Invalid;
use crate::expr::python::Names;
use crate::problem::{Accuracy, Check, Contents, ErrorMeasure, Fill, Language, Method, Problem};

pub(super) const ACCURACY_SETTINGS: [&str; 2] = ["measure", "limit"];

/// The `[accuracy]` table. Errors are recorded without one too, if an array's type is tuned.
pub(super) fn accuracy(root: &Node, names: &Names, problem: &Problem) -> Result<Option<Accuracy>, Invalid> {
    let Some(node) = root.get("accuracy") else {
        return Ok(problem.has_tuned_precision().then(Accuracy::default));
    };
    let measure = node.only(&ACCURACY_SETTINGS)?.word("measure", ErrorMeasure::VARIANTS)?;
    let limit = node.get("limit").map(|limit| limit.number(names)).transpose()?;
    if limit.is_some_and(|limit| limit < 0.0) {
        return Err(node.error("the limit on the error is 0 or more"));
    } else if problem.buffers.iter().all(|buffer| buffer.reference().is_none()) {
        return Err(
            node.error("an error needs a reference; give an array `expect`, or `output` and a [reference]")
        );
    }
    Ok(Some(Accuracy { measure: measure.and_then(|name| name.parse().ok()).unwrap_or_default(), limit }))
}

impl Reader<'_> {
    pub(super) fn expectations(
        &mut self,
        root: &Node,
        all: &[Declaration<'_>],
        problem: &mut Problem,
    ) -> Result<(), Invalid> {
        // A captured launch of Triton does not tell which tensors are outputs, so the reference's run shows it.
        let names_output = |declared: &Declaration<'_>| {
            ["output", "expect", "expect_file"].iter().any(|name| declared.node.get(name).is_some())
        };
        let finds_outputs = self.language == Language::Triton
            && root.get("reference").is_some()
            && !all.iter().any(names_output);
        let mut any_output = false;
        for Declaration { node, array, symbol, .. } in all {
            let Some(at) = *array else { continue };
            let (bytes, element) = (problem.buffers[at].initial.bytes(), problem.buffers[at].element);
            let (is_scratch, is_output) =
                (node.truth("scratch")? == Some(true), node.truth("output")? == Some(true));
            let made = |fill| Some(Contents::Made { bytes, element, fill });
            let reference = match (node.get("expect"), node.get("expect_file")) {
                (None, None) => {
                    let may_be_output = is_output || (finds_outputs && !is_scratch);
                    made(Fill::Reference).filter(|_| may_be_output && root.get("reference").is_some())
                }
                (Some(formula), None) => made(Fill::Formula(self.formula(formula, &problem.buffers)?)),
                (None, Some(file)) => {
                    let kind = Type::of_one(element);
                    Some(file.blame(self.file(file, kind, Some(bytes)))?.0.into())
                }
                _ => return Err(node.error("give only one of `expect` and `expect_file`")),
            };
            if (is_output || reference.is_some()) && (is_scratch || symbol.is_some()) {
                return Err(node.error("an output cannot be scratch or a symbol"));
            }
            any_output |= is_output || reference.is_some();
            let buffer = &mut problem.buffers[at];
            buffer.may_be_input = finds_outputs && !is_scratch;
            match reference {
                Some(reference) => (buffer.check, buffer.method) = self.comparison(node, reference)?,
                None if ["atol", "rtol", "compare"].iter().any(|name| node.get(name).is_some()) => {
                    return Err(node.error(
                        "there is nothing to compare it with; give `expect`, or `output` and a [reference]",
                    ));
                }
                None if is_output || is_scratch => buffer.lacks_reference = is_output,
                None => (buffer.check, buffer.read_only) = (Check::Unchanged, true),
            }
            node.blame(buffer.validate())?;
        }
        // Where nothing is called an output, any array may be one.
        for Declaration { node, array, .. } in all.iter().filter(|_| !any_output) {
            let Some(buffer) = array.map(|at| &mut problem.buffers[at]) else { continue };
            buffer.check = Check::Skip;
            buffer.read_only = false;
            buffer.is_scratch = node.truth("scratch")? == Some(true);
        }
        Ok(())
    }

    fn comparison(&self, node: &Node, reference: Contents) -> Result<(Check, Method), Invalid> {
        let [atol, rtol] = ["atol", "rtol"].map(|name| match node.get(name) {
            Some(given) if given.number(self.names)? < 0.0 => Err(given.error("a tolerance is 0 or more")),
            given => given.map(|given| given.number(self.names)).transpose(),
        });
        let (atol, rtol, method) =
            match (node.word("compare", &["close", "absolute", "relative", "sum"])?, atol?, rtol?) {
                (None | Some("close"), atol, rtol) => (atol, rtol, Method::Elements),
                (Some("absolute"), atol @ Some(_), None) => (atol, Some(0.0), Method::Elements),
                (Some("relative"), None, rtol @ Some(_)) => (Some(0.0), rtol, Method::Elements),
                (Some("sum"), atol @ Some(_), None) => (atol, Some(0.0), Method::Sum),
                _ => {
                    return Err(
                        node.error("`absolute` and `sum` take just `atol`, and `relative` takes just `rtol`")
                    );
                }
            };
        Ok((Check::Close { reference, atol, rtol }, method))
    }
}
