//! A capture as the settings of a problem file.

use std::path::Path;

use serde_json::{Map, Value as Json, json};

use super::python::Writer;
use super::{Converted, path_from, quoted, to_toml};
use crate::expr::Expr;
use crate::problem::{Argument, Check, Contents, Element, Input, Launch};
use crate::problem_file::t1::{literal, node};
use crate::sources::{HEADER_FOLDER, possible_texts};
use crate::space::Parameter;
use crate::{Invalid, Value, invalid};

/// The folder beside the problem file that gets the capture's headers.
const HEADERS: &str = "headers/";

pub(super) fn convert(input: &Input, folder: &Path) -> Result<Converted, Invalid> {
    let problem = &input.problem;
    let launch = &problem.launches[0];
    let python = Writer(&problem.space);
    let parameter = |parameter: &Parameter| {
        (
            parameter.name.clone(),
            json!({"values": parameter.values, "default": parameter.default, "macro": false}),
        )
    };
    let mut arguments = Map::new();
    for (position, argument) in launch.arguments.iter().enumerate() {
        arguments.insert(format!("argument{position}"), describe(argument, input, folder)?);
    }
    let settings = json!({
        "key": problem.key,
        "size": without_trailing_ones(problem.size.0.map(Json::from)),
        "restrictions": problem.space.restrictions.iter().map(|restriction| python.setting(restriction)).collect::<Json>(),
        "parameters": problem.space.parameters.iter().map(parameter).collect::<Map<_, _>>(),
        "arguments": arguments,
        "kernel": kernel(launch, &python)?,
    });
    let moved = |text: &String| text.replace(HEADER_FOLDER, HEADERS);
    let sources = problem.sources.iter().map(|(name, text)| (moved(name), moved(text))).collect();
    Ok(Converted { settings: to_toml(&node("", &settings))?, sources, warnings: Vec::new() })
}

fn kernel(launch: &Launch, python: &Writer<'_>) -> Result<Json, Invalid> {
    let axes = |axes: &[Expr; 3]| without_trailing_ones(axes.each_ref().map(|side| python.setting(side)));
    let mut defines = Map::new();
    for (name, value) in &launch.defines {
        let mut is_python = false;
        value.walk(&mut |part| is_python |= matches!(part, Expr::Call(..)));
        if is_python {
            invalid!(
                "its headers depend on the configuration, through a tuned -I flag; write its problem file by hand"
            );
        }
        defines.insert(name.clone(), python.setting(value));
    }
    // The cast picks among overloads, and gives a template the arguments that are left to be deduced.
    let types = launch.arguments.iter().filter_map(|argument| match argument {
        Argument::Scalar { type_name, .. } | Argument::Array { type_name, .. } => Some(type_name.as_str()),
        _ => None,
    });
    let extensions = &launch.extensions;
    Ok(json!({
        "name": format!("(void(*)({})){}", Vec::from_iter(types).join(", "), launch.kernel),
        "language": "cuda",
        "source": launch.pre_includes.iter().chain([&launch.source]).map(|name| name.replace(HEADER_FOLDER, HEADERS)).collect::<Json>(),
        "flags": flags(launch, python),
        "defines": defines,
        "template_args": launch.template_arguments.iter().map(|argument| python.setting(argument)).collect::<Json>(),
        "block": axes(&launch.block),
        "grid": axes(&launch.grid),
        "shared_memory": (launch.shared_memory != Expr::default()).then(|| python.setting(&launch.shared_memory)),
        "cluster": extensions.cluster.as_ref().map(axes),
        "carveout": extensions.carveout.as_ref().map(|percent| python.setting(percent)),
        "cooperative": extensions.cooperative,
    }))
}

/// Without the folders of the capturing machine, whose headers are written beside the problem file.
fn flags(launch: &Launch, python: &Writer<'_>) -> Json {
    let mut kept = Vec::new();
    let mut flags = launch.flags.iter();
    while let Some(flag) = flags.next() {
        match (flag, possible_texts([flag], python.0).first().map(String::as_str)) {
            (_, Some("-I")) => drop(flags.next()),
            (_, Some(text)) if text.starts_with("-I") => {}
            (Expr::Literal(Value::Text(text)), _) => {
                kept.extend((!text.is_empty()).then(|| literal(&json!(quoted(text)))))
            }
            _ => kept.push(json!(format!("{{{}}}", python.text(flag)))),
        }
    }
    kept.into()
}

fn describe(argument: &Argument, input: &Input, folder: &Path) -> Result<Json, Invalid> {
    let file = |contents: &Contents| match contents {
        Contents::Stored(blob) => Ok(literal(&json!(path_from(folder, &input.data[&blob.digest])?))),
        Contents::Made { .. } => Err(Invalid("an array of the capture has no file".into())),
    };
    match argument {
        Argument::Array { buffer, .. } => {
            let buffer = &input.problem.buffers[*buffer];
            let mut settings = json!({"type": buffer.element.to_string()});
            match buffer.elements() {
                0 => settings["length"] = json!(0),
                _ => settings["file"] = file(&buffer.initial)?,
            }
            if let Check::Close { reference, .. } = &buffer.check {
                settings["expect_file"] = file(reference)?;
            }
            Ok(settings)
        }
        Argument::Scalar { type_name, .. } if type_name.ends_with('*') => Ok(json!({"null": true})),
        Argument::Scalar { type_name, bytes } => Ok(scalar(type_name, bytes)),
        _ => invalid!("an argument of the capture is no number and no array"),
    }
}

/// A capture has only the bytes of a struct, so those are its one field.
fn scalar(type_name: &str, bytes: &[u8]) -> Json {
    match Element::of_type(type_name) {
        element if element != Element::Byte && element.bytes() == bytes.len() => {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            let text = element.show(u64::from_le_bytes(word)).to_lowercase();
            let is_exact = |number: &Value| matches!(number, Value::Int(_)) || element.is_float();
            json!({"type": element.to_string(), "value": Some(Value::parse(&text)).filter(is_exact).unwrap_or(text.as_str().into())})
        }
        _ => json!({"type": type_name, "fields": {"bytes": {"type": "u8", "value": bytes}}}),
    }
}

fn without_trailing_ones(axes: [Json; 3]) -> Json {
    let last = axes.iter().rposition(|side| *side != 1).unwrap_or(0);
    json!(axes[..=last])
}
