//! What is particular to a Triton kernel's table. Triton has no macros: values reach it as constants in its signature,
//! and as options of its compiler.

use super::node::Node;
use crate::Invalid;
use crate::expr::python::Names;
use crate::problem::Launch;

/// The options are kept as the launch's `defines`, each with its value in Python's syntax.
pub(super) fn read_kernel(node: &Node, names: &Names, launch: &mut Launch) -> Result<(), Invalid> {
    if let [_, second, ..] = node.list("source") {
        return Err(
            second.error("a Triton kernel has one source; list the modules that it imports as `files`")
        );
    }
    let signature = node.need("signature")?.items().iter().map(|entry| entry.template(names));
    launch.signature = signature.collect::<Result<_, _>>()?;
    for (name, value) in node.table("options")? {
        launch.defines.insert(name.clone(), value.template(names)?);
    }
    // The compiler decides the block.
    launch.block = [1, 1, 1].map(Into::into);
    Ok(())
}
