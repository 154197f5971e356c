//! A problem whose space and launch come from Kernel Launcher's pragmas in its source.

use super::File;
use super::node::Node;
use crate::Invalid;
use crate::annotations::kernel_launcher::{self, AnnotatedKernel, argument_position};
use crate::expr::Expr;
use crate::expr::python::Names;
use crate::problem::{Argument, Launch};

/// None unless the file's single kernel asks for its pragmas.
pub(super) fn read(file: &File<'_>, root: &Node, names: &Names) -> Result<Option<AnnotatedKernel>, Invalid> {
    let [node] = root.list("kernel") else { return Ok(None) };
    if node.truth("pragmas")? != Some(true) {
        return Ok(None);
    }
    if let Some((name, setting)) =
        ["block", "grid", "grid_divisors"].into_iter().find_map(|name| Some((name, node.get(name)?)))
    {
        return Err(
            setting.error(format_args!("with `pragmas`, the source gives the launch; leave `{name}` out"))
        );
    }
    let source = node.list("source").last().ok_or_else(|| node.error("`source` is missing"))?;
    let template_arguments =
        node.list("template_args").iter().map(|item| item.constant(names)).collect::<Result<Vec<_>, _>>()?;
    let kernel =
        kernel_launcher::read(&file.read_source(source)?, node.need("name")?.text()?, &template_arguments);
    let file_name = source.text()?;
    source.blame(kernel.map(Some).map_err(|error| error.within(file_name)))
}

/// Gives a launch what the pragmas say, with the file's values in the place of the kernel's arguments.
pub(super) fn apply(
    kernel: &AnnotatedKernel,
    node: &Node,
    names: &Names,
    launch: &mut Launch,
) -> Result<(), Invalid> {
    let value_of = |name: &str| match launch.arguments.get(argument_position(name)?)? {
        Argument::Computed { components, .. } if components.len() == 1 => Some(components[0].clone()),
        _ => None,
    };
    let closed = |expr: &Expr| {
        let mut expr = expr.clone();
        expr.substitute(&value_of);
        expr
    };
    let block = kernel.block.as_ref().ok_or_else(|| node.error("its pragmas give no `block_size`"))?;
    // An application looks for the record of the size that the pragma gives.
    for (axis, extent) in kernel.problem_size.iter().flatten().enumerate() {
        let stated = node.blame(names.constant(&closed(extent)).and_then(|value| value.to_int()))?;
        if stated != names.size.0[axis] as i64 {
            return Err(node.error(format_args!(
                "with these arguments, its `problem_size` pragma gives {stated} for axis {axis}, but `size` is {}", names.size
            )));
        }
    }
    let grid = kernel.grid.clone().unwrap_or_else(|| kernel_launcher::grid_of_divisors(block));
    launch.block = block.each_ref().map(closed);
    launch.grid = grid.each_ref().map(closed);
    launch.kernel.clone_from(&kernel.name);
    launch.template_arguments.clone_from(&kernel.template_arguments);
    Ok(())
}
