//! The settings of a T1 file, so that one that is misspelled or has another shape is never passed over.

use serde_json::Value as Json;

use self::Shape::{List, Object, Plain, Unread, Word};
use crate::{Invalid, invalid, unknown};

/// A name that is at least this like a known one is taken for a misspelling, and any other for an extension.
const MISSPELLING_LIKENESS: f64 = 0.9;

pub(super) enum Shape {
    /// Whoever reads it checks it, or it means nothing to tuning.
    Plain,
    /// One of these, in any letter case.
    Word(&'static [&'static str]),
    List(&'static Shape),
    Object(&'static [(&'static str, Shape)]),
    /// It would matter, and is not read. The text says what to do.
    Unread(&'static str),
}

const SEARCH_ADVICE: &str = "give --strategy, --time and --max-evals";

/// All but the kernel, without which a file can still be replayed.
pub(super) const FILE: Shape = Object(&[
    (
        "ConfigurationSpace",
        Object(&[
            (
                "TuningParameters",
                List(&Object(&[("Name", Plain), ("Type", Plain), ("Values", Plain), ("Default", Plain)])),
            ),
            ("Conditions", List(&Object(&[("Expression", Plain), ("Parameters", Plain)]))),
        ]),
    ),
    (
        "General",
        Object(&[
            ("BenchmarkName", Plain),
            ("FormatVersion", Plain),
            ("LoggingLevel", Plain),
            ("TimeUnit", Plain),
            ("OutputFormat", Plain),
            ("OutputFile", Unread("give --results")),
        ]),
    ),
    ("Search", Unread(SEARCH_ADVICE)),
    ("Budget", Unread(SEARCH_ADVICE)),
    ("KernelSpecification", Plain),
]);

const AXES: Shape = Object(&[("X", Plain), ("Y", Plain), ("Z", Plain)]);

const ARGUMENT: Shape = Object(&[
    ("Name", Plain),
    ("Type", Plain),
    ("TypeSize", Plain),
    ("Size", Plain),
    ("FillType", Plain),
    ("FillValue", Plain),
    ("DataSource", Plain),
    ("RandomSeed", Plain),
    ("Output", Plain),
    ("AccessType", Word(&["ReadOnly", "WriteOnly", "ReadWrite"])),
    ("MemoryType", Word(&["Scalar", "Vector", "Local", "Symbol"])),
    ("MemType", Word(&["Constant", "Global"])),
]);

const REFERENCE: Shape = Object(&[
    ("Name", Plain),
    ("TargetName", Plain),
    ("FillType", Plain),
    ("FillValue", Plain),
    ("DataSource", Plain),
    ("RandomSeed", Plain),
    ("ValidationMethod", Plain),
    ("ValidationThreshold", Plain),
]);

pub(super) const KERNEL: Shape = Object(&[
    ("Language", Plain),
    ("BenchmarkName", Plain),
    ("KernelName", Plain),
    ("KernelFile", Plain),
    ("CompilerOptions", List(&Plain)),
    ("ProblemSize", Plain),
    ("GlobalSizeType", Word(&["CUDA", "OpenCL", "Vulkan", "HIP"])),
    ("GlobalSize", AXES),
    ("LocalSize", AXES),
    ("GridDivX", List(&Plain)),
    ("GridDivY", List(&Plain)),
    ("GridDivZ", List(&Plain)),
    ("SharedMemory", Plain),
    ("Arguments", List(&ARGUMENT)),
    ("ReferenceArguments", List(&REFERENCE)),
    ("Device", Unread("give --device")),
    ("SimulationInput", Unread("give --replay")),
]);

impl Shape {
    /// Adds a warning for each setting that is not read. `null` stands for a setting that is left out.
    pub(super) fn check(&self, name: &str, json: &Json, warnings: &mut Vec<String>) -> Result<(), Invalid> {
        match (self, json) {
            (Plain, _) | (_, Json::Null) => Ok(()),
            (Unread(advice), _) => {
                warn(warnings, format!("`{name}` is not read; {advice}"));
                Ok(())
            }
            (Word(words), Json::String(text)) if words.iter().any(|word| word.eq_ignore_ascii_case(text)) => {
                Ok(())
            }
            (Word(words), other) => Err(unknown(name, other.to_string().trim_matches('"'), *words)),
            (List(item), Json::Array(items)) => {
                items.iter().try_for_each(|json| item.check(name, json, warnings))
            }
            (List(_), _) => invalid!("`{name}` must be a list, in [ ]"),
            (Object(known), Json::Object(fields)) => {
                fields.iter().try_for_each(|(field, json)| check_field(known, field, json, warnings))
            }
            (Object(_), _) => {
                invalid!("`{name}` needs an object, in {{ }}, where it has {:.40}", json.to_string())
            }
        }
    }
}

fn check_field(
    known: &[(&str, Shape)],
    name: &str,
    json: &Json,
    warnings: &mut Vec<String>,
) -> Result<(), Invalid> {
    if let Some((_, shape)) = known.iter().find(|(own, _)| *own == name) {
        return shape.check(name, json, warnings);
    }
    let name = &name[..name.floor_char_boundary(100)];
    let is_meant =
        |own: &&str| strsim::jaro_winkler(&own.to_lowercase(), &name.to_lowercase()) >= MISSPELLING_LIKENESS;
    let meant: Vec<&str> = known.iter().map(|(own, _)| *own).filter(is_meant).collect();
    if !meant.is_empty() {
        return Err(unknown("setting", name, meant));
    }
    // Editors read `$schema`.
    if !json.is_null() && !name.starts_with('$') {
        warn(warnings, format!("`{name}` is not read"));
    }
    Ok(())
}

/// Each warning is given once, and a file with very many gets only the first.
fn warn(warnings: &mut Vec<String>, warning: String) {
    const MAX_WARNINGS: usize = 50;
    if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
        warnings.push(warning);
    }
}
