//! The T1 format, read by restating it as a problem file.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::node::{Kind, Node};
use super::{Declared, File, code, read_constants, t1_shape};
use crate::expr::python::{Budget, Names, Term};

use crate::{Invalid, Value, invalid};

const AXES: [&str; 3] = ["X", "Y", "Z"];

pub(super) fn is_one(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    text.contains("\"configurationspace\"") && !text.contains("\"config_space\"")
}

/// A T1 file as the settings of a problem file.
pub(super) struct Restated {
    /// It has all but `kernel` and `arguments`.
    pub root: Node,
    /// The kernel and the arguments, or why they cannot be read.
    pub code: Result<(Node, Node), Invalid>,
    pub warnings: Vec<String>,
}

pub(super) fn restate(text: &str) -> Result<Restated, Invalid> {
    let t1: Json = serde_json::from_str(text).map_err(|error| Invalid(format!("not valid JSON: {error}")))?;
    let (space, spec) = (&t1["ConfigurationSpace"], &t1["KernelSpecification"]);
    if !space["TuningParameters"].is_array() {
        invalid!(
            "`ConfigurationSpace` with a list of `TuningParameters` is missing; the names are case-sensitive"
        );
    }
    let mut warnings = Vec::new();
    t1_shape::FILE.check("the file", &t1, &mut warnings)?;
    let code = t1_shape::KERNEL.check("KernelSpecification", spec, &mut warnings).and_then(|()| kernel(spec));
    let names = Names::default();
    let parameters =
        list(space, "TuningParameters").iter().map(|json| parameter(json, &names, &mut warnings));
    let parameters: Vec<_> = parameters.collect::<Result<_, _>>()?;
    let conditions = list(space, "Conditions").iter().zip(1..).map(|(condition, number): (_, usize)| {
        Ok(node(&format!("condition {number}"), need(condition, "Expression")?))
    });
    let conditions = Kind::List(conditions.collect::<Result<_, Invalid>>()?);
    let mut root = node("KernelSpecification", &json!({}));
    root.set("key", t1["General"].get("BenchmarkName").map(|name| node("BenchmarkName", name)));
    root.set("size", Some(node("ProblemSize", &problem_size(spec, &parameters))));
    root.set("restrictions", Some(Node { place: "Conditions".into(), kind: conditions }));
    root.set(
        "constants",
        text.contains("ProblemSize[").then(|| node("ProblemSize", &json!({"ProblemSize": "problem_size"}))),
    );
    root.set("parameters", Some(Node { place: "TuningParameters".into(), kind: Kind::Table(parameters) }));
    Ok(Restated { root, code, warnings })
}

pub(super) fn read(file: &File<'_>, text: &str, needs_code: bool) -> Result<Declared, Invalid> {
    let Restated { mut root, code, mut warnings } = restate(text)?;
    let (bare, names) =
        file.space_only(&root, read_constants(&root, root.need("size")?, &Budget::default())?, None)?;
    let with_code = || {
        let (kernel, arguments) = code?;
        root.set("kernel", Some(kernel));
        root.set("arguments", Some(arguments));
        let mut input = bare.clone();
        let warnings = code::read(file, &root, &names, &code::Annotations::default(), &mut input)?;
        input.problem.validate()?;
        input.problem.check_size().map(|_| (input, warnings))
    };
    let input = match with_code() {
        Err(error) if !needs_code => {
            warnings.push(format!("only its space is read: {error}"));
            bare
        }
        other => {
            let (input, of_code) = other?;
            warnings.extend(of_code);
            input
        }
    };
    Ok(Declared { inputs: vec![input], warnings })
}

fn list<'a>(json: &'a Json, name: &str) -> &'a [Json] {
    json[name].as_array().map_or(&[], Vec::as_slice)
}

fn need<'a>(json: &'a Json, name: &str) -> Result<&'a Json, Invalid> {
    json.get(name).ok_or_else(|| Invalid(format!("`{name}` is missing from {:.100}", json.to_string())))
}

fn word(json: &Json, name: &str) -> String {
    json[name].as_str().unwrap_or_default().to_ascii_lowercase()
}

/// What is `null` is left out.
pub(super) fn node(place: &str, json: &Json) -> Node {
    let kind = match json {
        Json::Array(items) => Kind::List(items.iter().map(|item| node(place, item)).collect()),
        Json::Object(fields) => {
            let given = fields.iter().filter(|(_, field)| !field.is_null());
            Kind::Table(given.map(|(name, field)| (name.clone(), node(place, field))).collect())
        }
        _ => Value::deserialize(json).map_or(Kind::Table(Vec::new()), Kind::Value),
    };
    Node { place: place.into(), kind }
}

fn parameter(json: &Json, names: &Names, warnings: &mut Vec<String>) -> Result<(String, Node), Invalid> {
    let name = need(json, "Name")?.as_str().unwrap_or_default();
    let (place, values) = (format!("parameter `{name}`"), need(json, "Values")?);
    let values = match values.as_str() {
        Some(text) => names.values(text).map_err(|error| error.within(&place))?,
        None => Vec::deserialize(values).map_err(|error| Invalid(error.to_string()).within(&place))?,
    };
    // T1 itself has no `Default`. Kernel Tuner's files add one, and some name a default that is not among the values.
    let default = Value::deserialize(json["Default"].get(0).unwrap_or(&json["Default"])).ok();
    let listed = default.as_ref().and_then(|default| {
        values.iter().find(|value| value.equals(default) || value.to_string() == default.to_string())
    });
    if let (Some(default), None) = (&default, listed) {
        warnings
            .push(format!("{place}: its default, {default}, is not among its values, so the first is taken"));
    }
    Ok((name.to_owned(), node(&place, &json!({"values": values, "default": listed, "macro": true}))))
}

/// As stated, or else the global size with every parameter at 1. KTT's files divide the real size by their tiles.
fn problem_size(spec: &Json, parameters: &[(String, Node)]) -> Json {
    let mut names = Names::default();
    names.terms.extend(parameters.iter().map(|(name, _)| (name.clone(), Term::One(1.into()))));
    let extent = |axis: &str| {
        let extent = spec["GlobalSize"].get(axis).and_then(|size| node("", size).count(&names).ok());
        extent.unwrap_or(1).max(1)
    };
    spec.get("ProblemSize").cloned().unwrap_or_else(|| json!(AXES.map(extent)))
}

/// Text that a problem file would read as a template.
pub(super) fn literal(json: &Json) -> Json {
    json.as_str().map_or(json.clone(), |text| json!(text.replace('{', "{{").replace('}', "}}")))
}

fn kernel(spec: &Json) -> Result<(Node, Node), Invalid> {
    let axes = |name: &str| AXES.map(|axis| spec[name].get(axis).cloned().unwrap_or(json!(1)));
    let python = |json: &Json| json.as_str().map_or(json.to_string(), str::to_owned);
    let (local, global) = (need(spec, "LocalSize").map(|_| axes("LocalSize"))?, axes("GlobalSize"));
    let divisors = AXES.map(|axis| spec.get(format!("GridDiv{axis}")).filter(|list| list.get(0).is_some()));
    let (language, counts) = (word(spec, "Language"), word(spec, "GlobalSizeType"));

    let (mut arguments, mut passed, mut shared) =
        (Vec::new(), Vec::new(), vec![python(spec.get("SharedMemory").unwrap_or(&json!(0)))]);
    for (position, json) in list(spec, "Arguments").iter().enumerate() {
        let name = json["Name"].as_str().map_or(format!("argument{position}"), str::to_owned);
        let place = format!("argument `{name}`");
        let reference =
            list(spec, "ReferenceArguments").iter().find(|reference| reference["TargetName"] == name);
        let settings = argument(json, reference).map_err(|error| error.within(&place))?;
        let memory = word(json, "MemoryType");
        if memory == "local" && language == "cuda" {
            let kind = super::types::Type::parse(&python(&settings["type"]), Default::default())?;
            shared.push(format!("{} * ({})", kind.bytes(), python(&settings["length"])));
            continue;
        }
        passed.extend((memory != "symbol" || language != "cuda").then(|| name.clone()));
        arguments.push((name, node(&place, &settings)));
    }
    let is_declared = |reference: &&Json| arguments.iter().any(|(name, _)| reference["TargetName"] == *name);
    if let Some(reference) = list(spec, "ReferenceArguments").iter().find(|reference| !is_declared(reference))
    {
        invalid!("no argument is called {}, which a reference names", reference["TargetName"]);
    }

    let mut kernel = json!({
        "name": need(spec, "KernelName")?, "source": need(spec, "KernelFile")?, "language": need(spec, "Language")?,
        "flags": list(spec, "CompilerOptions").iter().map(literal).collect::<Json>(),
        "block": local, "arguments": passed, "shared_memory": (language == "cuda").then(|| shared.join(" + ")),
    });
    // Kernel Tuner adds `ProblemSize` and `GridDivX`, and goes by those alone.
    if spec.get("ProblemSize").is_some() && divisors.iter().any(Option::is_some) {
        let last = (0..3).rfind(|&axis| divisors[axis].is_some()).unwrap_or(0);
        kernel["grid_divisors"] =
            (0..=last).map(|axis| divisors[axis].unwrap_or(&local[axis]).clone()).collect();
    } else if counts == "opencl" || (counts.is_empty() && language == "opencl") {
        kernel["grid"] = (0..3)
            .map(|axis| format!("ceil_div({}, {})", python(&global[axis]), python(&local[axis])))
            .collect();
    } else {
        kernel["grid"] = json!(global);
    }
    Ok((
        node("KernelSpecification", &kernel),
        Node { place: "Arguments".into(), kind: Kind::Table(arguments) },
    ))
}

fn argument(json: &Json, reference: Option<&Json>) -> Result<Json, Invalid> {
    let kind = match word(json, "Type").as_str() {
        "int8" => "i8".into(),
        "uint8" => "u8".into(),
        "int16" => "i16".into(),
        "uint16" => "u16".into(),
        "float16" => "f32x16".into(),
        other => other.to_owned(),
    };
    let memory = word(json, "MemoryType");
    let mut settings = json!({ "type": kind, "length": json["Size"] });
    if memory == "symbol" || word(json, "MemType") == "constant" {
        settings["memory"] = json!("constant");
    }
    match (memory.as_str(), word(json, "FillType").as_str()) {
        ("local", _) => settings["memory"] = json!("local"),
        ("scalar", _) => {
            (settings["value"], settings["length"]) = (need(json, "FillValue")?.clone(), Json::Null)
        }
        ("symbol", _) if json.get("Size").is_none() => settings["value"] = need(json, "FillValue")?.clone(),
        (_, "constant" | "") => settings["fill"] = json["FillValue"].clone(),
        (_, "random") => {
            let high = json["FillValue"].as_f64().filter(|&high| high > 0.0).unwrap_or(1.0);
            (settings["random"], settings["seed"]) = (json!([0, high]), json["RandomSeed"].clone());
        }
        (_, "generator") => settings["fill"] = need(json, "DataSource")?.clone(),
        (_, "binaryraw") => settings["file"] = literal(need(json, "DataSource")?),
        (_, other) => {
            invalid!("the FillType `{other}` is not read; use Constant, Random, Generator or BinaryRaw")
        }
    }
    if memory == "vector" && word(json, "AccessType") != "readonly" {
        settings["output"] = json!(true);
    }
    let Some(reference) = reference else { return Ok(settings) };
    match word(reference, "FillType").as_str() {
        "constant" => settings["expect"] = need(reference, "FillValue")?.clone(),
        "generator" => settings["expect"] = need(reference, "DataSource")?.clone(),
        "binaryraw" => settings["expect_file"] = literal(need(reference, "DataSource")?),
        other => invalid!(
            "a reference of the FillType `{other}` is not read; use Constant, Generator or BinaryRaw"
        ),
    }
    let (method, tolerance) = match word(reference, "ValidationMethod").as_str() {
        "" if reference.get("ValidationThreshold").is_none() => return Ok(settings),
        "absolutedifference" => ("sum", "atol"),
        "sidebysidecomparison" | "" => ("absolute", "atol"),
        "sidebysiderelativecomparison" => ("relative", "rtol"),
        other => invalid!("unknown ValidationMethod `{other}`"),
    };
    settings["compare"] = json!(method);
    settings[tolerance] = reference.get("ValidationThreshold").cloned().unwrap_or(json!(1e-4));
    Ok(settings)
}
