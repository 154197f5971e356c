//! Compiles GLSL to SPIR-V with glslang, and compares a shader's interface with its arguments.

use std::sync::LazyLock;

use regex::Regex;
use tunefleet_measure::Fault;
use tunefleet_shared::problem::{Binary, Language, Passing, Signature, Variable};
use tunefleet_shared::trial::FailureKind;
use tunefleet_shared::{Digest, original_bytes};

use super::arguments::{Kind, places};
use super::reflection::Shader;
use crate::backends::survey::identify_program;
use crate::backends::{CompileJob, Compiler, command};

/// Every release of glslang installs its compiler under this name.
pub(super) const PROGRAM: &str = "glslangValidator";
/// Vulkan 1.1 brings subgroups, and every device that tunefleet lists has it.
const DEFAULT_TARGET: &str = "vulkan1.1";
/// glslang's other options can write files, which a problem must not do on a worker.
const ALLOWED_FLAGS: [&str; 7] = ["-D", "-U", "-O", "-g", "-w", "-R", "--nan-clamp"];
const UNIT: &str = "tunefleet_shader.comp";
const OUTPUT: &str = "tunefleet_shader.spv";

/// None if the compiler is not installed.
pub(super) fn identify() -> Option<Digest> {
    identify_program(PROGRAM)
}

pub(super) struct ShaderCompiler;

impl Compiler for ShaderCompiler {
    fn compile(&mut self, job: &CompileJob<'_>) -> Result<Binary, Fault> {
        let build = job.build;
        let binary = match build.language {
            Language::Spirv => {
                let digits = job.sources.get(&build.source).map_or("", String::as_str);
                Binary { image: hex::decode(digits).map_err(refused)?, ..Binary::default() }
            }
            _ => compile_glsl(job)?,
        };
        let shader = Shader::read(&binary.image, &build.name_expression).map_err(refused)?;
        let kind = |passing: &Passing| match passing {
            Passing::Pointer => Kind::Array,
            Passing::Struct { .. } => Kind::Struct,
            Passing::Number(_) | Passing::Zero(_) => Kind::Number,
        };
        let places = places(&shader, &Vec::from_iter(build.passing.iter().map(kind))).map_err(refused)?;
        let as_variable =
            |(number, name): (u32, String)| Variable { name, symbol: number.to_string(), is_constant: true };
        Ok(Binary {
            symbol: build.name_expression.clone(),
            signature: Some(Signature {
                parameters: places.iter().map(|place| place.taken).collect(),
                result: None,
            }),
            variables: shader.constant_names().into_iter().map(as_variable).collect(),
            ..binary
        })
    }
}

fn refused(reason: impl ToString) -> Fault {
    Fault::config(FailureKind::CompileError, reason)
}

fn compile_glsl(job: &CompileJob<'_>) -> Result<Binary, Fault> {
    let options = options(&job.build.flags).map_err(refused)?;
    let folder = command::write_sources(job.sources, job.scratch)?;
    std::fs::write(folder.path().join(UNIT), original_bytes(&unit_source(job)))?;
    let mut words = vec![PROGRAM.to_owned()];
    words.extend(options.iter().cloned().chain(["-I.", "-o", OUTPUT, UNIT].map(String::from)));
    let log = command::run_with_log_on_output(&mut command::command(&words, folder.path()), job.sources)?;
    let image = std::fs::read(folder.path().join(OUTPUT))?;
    Ok(Binary { image, options, log: log.replace(UNIT, "").trim().into(), ..Binary::default() })
}

/// glslang's options for a build's flags. Those that name include folders are left out, since the headers in
/// them are among the sources already.
fn options(flags: &[String]) -> Result<Vec<String>, String> {
    let mut options = Vec::new();
    let mut target = DEFAULT_TARGET.to_owned();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let mut value = || flags.next().cloned().ok_or_else(|| format!("`{flag}` needs a value"));
        match flag.as_str() {
            "--target-env" => target = value()?,
            "-D" | "-U" => options.push(format!("{flag}{}", value()?)),
            "-I" => drop(value()?),
            joined if joined.starts_with("-I") => {}
            joined if joined.starts_with("--target-env=") => target = joined["--target-env=".len()..].into(),
            other if ALLOWED_FLAGS.iter().any(|start| other.starts_with(start)) => options.push(other.into()),
            other => {
                let allowed = ALLOWED_FLAGS.join(", ");
                return Err(format!(
                    "a shader cannot have the flag `{other}`; it can have {allowed}, -I and --target-env"
                ));
            }
        }
    }
    Ok([vec!["-V".into(), "--target-env".into(), target], options].concat())
}

/// The macros and the source files, as one text. GLSL wants its `#version` line before all else, so that moves up.
fn unit_source(CompileJob { sources, build, .. }: &CompileJob<'_>) -> String {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^[ \t]*#[ \t]*version[ \t]+\d+[ \t]*[a-z]*").expect("a valid pattern")
    });
    let names = build.pre_includes.iter().chain([&build.source]);
    let files: Vec<_> = names.map(|name| (name, sources.get(name).map_or("", String::as_str))).collect();
    let version =
        files.iter().find_map(|(_, text)| VERSION.find(text)).map_or("#version 450", |line| line.as_str());
    let start = format!("{version}\n#extension GL_GOOGLE_include_directive : enable\n");
    let texts =
        files.iter().map(|(name, text)| format!("#line 1 \"{name}\"\n{}\n", VERSION.replace(text, "")));
    [start].into_iter().chain(build.macro_lines()).chain(texts).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_flags_that_change_the_code_reach_the_compiler() {
        let read = |flags: &str| {
            options(&Vec::from_iter(flags.split(' ').map(String::from))).map(|all| all.join(" "))
        };
        assert_eq!(read("-D A=1 -I inc -Iother -Os").unwrap(), "-V --target-env vulkan1.1 -DA=1 -Os");
        assert_eq!(read("--target-env=vulkan1.3").unwrap(), "-V --target-env vulkan1.3");
        assert!(read("-o elsewhere").unwrap_err().contains("cannot have the flag `-o`"));
    }
}
