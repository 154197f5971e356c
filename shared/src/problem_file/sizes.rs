//! `size` and `max_sizes`: the problem sizes of a file, listed or chosen from ranges.

use super::node::{Kind, Node};
use crate::expr::python::Names;
use crate::selector::sizes::{AxisRange, representatives, spread_over};
use crate::{Invalid, Value};

const MAX_SIZES: usize = 1000;
/// How many sizes are chosen from ranges, unless the file says otherwise. More gain a selector little.
const DEFAULT_CHOSEN_SIZES: usize = 24;
/// They are chosen among this many times as many, which are spread evenly.
const CANDIDATES_PER_SIZE: usize = 16;

/// A node for each size, which has only numbers.
pub(super) fn read(root: &Node) -> Result<Vec<Node>, Invalid> {
    let size = root.need("size")?;
    let entries = if size.items().first().is_some_and(Node::is_table) {
        size.items()
    } else {
        std::slice::from_ref(size)
    };
    let has_range =
        |entry: &Node| entry.entries().is_ok_and(|axes| axes.iter().any(|(_, axis)| axis.is_table()));
    let count = match root.get("max_sizes") {
        Some(node) if !entries.iter().any(has_range) => {
            return Err(node.error("`max_sizes` needs a size with a range, such as { n = { from = 16, to = 4096 } }; for listed sizes, give --max-sizes"));
        }
        Some(node) => Some(node.count(&Names::default())? as usize)
            .filter(|count| (1..=MAX_SIZES).contains(count))
            .ok_or_else(|| node.error(format_args!("`max_sizes` goes from 1 to {MAX_SIZES}")))?,
        None => DEFAULT_CHOSEN_SIZES,
    };
    let mut sizes = Vec::new();
    for entry in entries {
        sizes.extend(if has_range(entry) { choose(entry, count)? } else { vec![entry.clone()] });
        if sizes.len() > MAX_SIZES {
            return Err(size.error(format_args!("a file may have {MAX_SIZES} sizes")));
        }
    }
    Ok(sizes)
}

fn choose(entry: &Node, count: usize) -> Result<Vec<Node>, Invalid> {
    let axes = entry.entries()?;
    let mut ranges = [AxisRange { low: 1, high: 1, step: 1 }; 3];
    if axes.len() > ranges.len() {
        return Err(entry.error("a size has one to three numbers"));
    }
    for (range, (_, axis)) in ranges.iter_mut().zip(axes) {
        *range = read_range(axis)?;
    }
    let candidates = spread_over(ranges, CANDIDATES_PER_SIZE * count);
    let as_node = |position: usize| {
        let extents = axes.iter().zip(candidates[position].0);
        let named = extents.map(|((name, axis), extent)| {
            (name.clone(), axis.beside(Kind::Value(Value::Int(extent as i64))))
        });
        entry.beside(Kind::Table(named.collect()))
    };
    Ok(representatives(&candidates, count).into_iter().map(as_node).collect())
}

fn read_range(axis: &Node) -> Result<AxisRange, Invalid> {
    let number = |node: &Node| node.count(&Names::default());
    let range = match axis.is_table() {
        false => AxisRange { low: number(axis)?, high: number(axis)?, step: 1 },
        true => AxisRange {
            low: number(axis.only(&["from", "to", "step"])?.need("from")?)?,
            high: number(axis.need("to")?)?,
            step: axis.get("step").map_or(Ok(1), number)?,
        },
    };
    if range.low == 0 || range.step == 0 || range.low > range.high {
        return Err(axis.error("a size and its `step` are at least 1, and `from` is at most `to`"));
    }
    Ok(range)
}
