//! One `[kernel]`, `[reference]` or `[checker]` table.

use std::collections::BTreeMap;

use strum::VariantNames;

use super::arguments::Declaration;
use super::node::Node;
use super::{pragmas, shaders, triton};
use crate::annotations::kernel_launcher::AnnotatedKernel;
use crate::device::BackendKind;
use crate::expr::python::Names;
use crate::expr::{Expr, Function};
use crate::problem::{Argument, Extensions, Field, Language, Launch};
use crate::sources::Collector;
use crate::space::Space;
use crate::{Invalid, unknown};

pub(super) const SETTINGS: [&str; 25] = [
    "name",
    "source",
    "language",
    "files",
    "generator",
    "compiler",
    "flags",
    "hip_flags",
    "specialization",
    "signature",
    "options",
    "defines",
    "template_args",
    "arguments",
    "block",
    "grid",
    "grid_divisors",
    "shared_memory",
    "returns_time",
    "cluster",
    "carveout",
    "cooperative",
    "architecture",
    "pragmas",
    "section",
];
const CUDA_KERNEL_SETTINGS: [&str; 5] = ["shared_memory", "cluster", "carveout", "cooperative", "pragmas"];
/// What only NVIDIA's GPUs and compilers have.
const NVIDIA_SETTINGS: [&str; 6] =
    ["cluster", "carveout", "cooperative", "pragmas", "architecture", "compiler"];
const GRID_SETTINGS: [&str; 3] = ["block", "grid", "grid_divisors"];

/// The name under which a generator's output is compiled, before its extension.
const GENERATED: &str = "generated";

/// As stated, or else by the last source's extension. A kernel that is both CUDA and HIP is read as CUDA.
pub(super) fn language(node: &Node) -> Result<Language, Invalid> {
    let source = node.list("source").last();
    let by_extension = source.map(Node::text).transpose()?.and_then(Language::of_file);
    match (stated_languages(node)?.as_slice(), source) {
        ([Language::Vulkan], _) if by_extension == Some(Language::Spirv) => Ok(Language::Spirv),
        ([only], _) => Ok(*only),
        ([], Some(source)) => by_extension
            .ok_or_else(|| source.error("the extension does not tell the language; set `language`")),
        ([], None) => Err(node.error("give the kernel a `source`, or a `generator` and a `language`")),
        _ if is_portable(node) => Ok(Language::Cuda),
        _ => Err(node
            .need("language")?
            .error("the only languages that one source can be in together are cuda and hip")),
    }
}

fn stated_languages(node: &Node) -> Result<Vec<Language>, Invalid> {
    let read = |given: &Node| {
        let text = given.text()?;
        let known = Language::VARIANTS.iter().filter(|name| **name != "captured");
        let language = text.parse().ok().filter(|language| *language != Language::Captured);
        language.ok_or_else(|| given.error(unknown("language", text, known)))
    };
    node.list("language").iter().map(read).collect()
}

/// Whether the kernel's source is both CUDA and HIP.
fn is_portable(node: &Node) -> bool {
    matches!(
        stated_languages(node).as_deref(),
        Ok([Language::Cuda, Language::Hip] | [Language::Hip, Language::Cuda])
    )
}

/// Fails for a setting that the kernel's language has no use for.
fn refuse_misplaced(node: &Node, language: Language) -> Result<(), Invalid> {
    let strictest = if is_portable(node) { Language::Hip } else { language };
    let of_host_code = ["returns_time", "section"];
    let groups: &[&[&str]] = match strictest {
        Language::Cuda | Language::Captured => &[&of_host_code],
        Language::Hip => &[&of_host_code, &NVIDIA_SETTINGS],
        Language::Opencl | Language::Vulkan => {
            &[&of_host_code, &NVIDIA_SETTINGS, &["shared_memory", "template_args"]]
        }
        Language::Spirv => &[
            &of_host_code,
            &NVIDIA_SETTINGS,
            &["shared_memory", "template_args", "flags", "defines", "generator"],
        ],
        Language::Triton => &[
            &of_host_code,
            &NVIDIA_SETTINGS,
            &["shared_memory", "template_args", "flags", "defines", "block", "grid_divisors"],
        ],
        Language::CudaHost => &[&CUDA_KERNEL_SETTINGS, &GRID_SETTINGS, &["section"]],
        Language::Cpp => &[&CUDA_KERNEL_SETTINGS, &GRID_SETTINGS, &["architecture"]],
        Language::C | Language::Fortran => {
            &[&CUDA_KERNEL_SETTINGS, &GRID_SETTINGS, &["architecture", "template_args"]]
        }
    };
    let mut misplaced = groups.concat();
    misplaced.extend((!language.is_shader()).then_some("specialization"));
    misplaced.extend(["signature", "options"].into_iter().filter(|_| language != Language::Triton));
    if let Some((name, setting)) = misplaced.iter().find_map(|name| Some((name, node.get(name)?))) {
        return Err(setting.error(format_args!("`{name}` has no meaning in {strictest}")));
    }
    match node.get("hip_flags").filter(|_| !is_portable(node)) {
        Some(setting) => {
            Err(setting.error("`hip_flags` is for a kernel with `language = [\"cuda\", \"hip\"]`"))
        }
        None => Ok(()),
    }
}

pub(super) fn flags(node: &Node, names: &Names) -> Result<Vec<Expr>, Invalid> {
    let mut flags = flag_list(node.list("flags"), names)?;
    flags.extend(architecture_flag(node, names)?);
    Ok(flags)
}

fn flag_list(written: &[Node], names: &Names) -> Result<Vec<Expr>, Invalid> {
    let mut follows_define = false;
    let read = |flag: &Node| {
        let text = flag.text()?;
        let expr = flag.blame(names.flag(text, follows_define));
        follows_define = matches!(text.trim(), "-D" | "--define-macro");
        expr
    };
    written.iter().map(read).collect()
}

/// The flag that asks for the instructions of whichever device compiles it, such as `-arch=sm_90a`. Those of one
/// device came with compute capability 9.0, and those of a family with 10.0.
fn architecture_flag(node: &Node, names: &Names) -> Result<Option<Expr>, Invalid> {
    let suffix = match node.word("architecture", &["specific", "family"])? {
        None => return Ok(None),
        Some("specific") => "{'a' if device.COMPUTE_CAPABILITY_MAJOR >= 9 else ''}",
        Some(_) => {
            "{'f' if device.COMPUTE_CAPABILITY_MAJOR >= 10 else 'a' if device.COMPUTE_CAPABILITY_MAJOR == 9 else ''}"
        }
    };
    let names_one = |flag: &Node| {
        flag.text().is_ok_and(|text| {
            ["-arch", "-gpu-architecture", "-gencode"].iter().any(|option| text.contains(option))
        })
    };
    if let Some(flag) = node.list("flags").iter().find(|flag| names_one(flag)) {
        return Err(flag.error("give only one of `architecture` and a flag that names one"));
    }
    let target = format!("{{device.COMPUTE_CAPABILITY_MAJOR}}{{device.COMPUTE_CAPABILITY_MINOR}}{suffix}");
    // For nvcc, `-arch=sm_90a` also builds for plain sm_90, which lacks the instructions that were asked for.
    let flag = match language(node)? {
        Language::CudaHost => format!("-gencode=arch=compute_{target},code=sm_{target}"),
        _ => format!("-arch=sm_{target}"),
    };
    names.template(&flag).map(Some)
}

pub(super) struct Reader<'a> {
    pub names: &'a Names,
    pub space: &'a Space,
    pub declarations: &'a [Declaration<'a>],
    pub collector: Collector,
}

impl Reader<'_> {
    /// Its macros are only those of `defines`, so far. `annotated` has its pragmas, if they are to be read.
    pub(super) fn launch(
        &mut self,
        node: &Node,
        annotated: Option<&AnnotatedKernel>,
    ) -> Result<Launch, Invalid> {
        let (language, names) = (language(node)?, self.names);
        refuse_misplaced(node, language)?;
        let mut pre_includes = self.add_files(node.list("source"), language)?;
        self.add_files(node.list("files"), language)?;
        let generator: Vec<_> =
            node.list("generator").iter().map(|word| word.template(names)).collect::<Result<_, _>>()?;
        let source = match (generator.is_empty(), language) {
            (true, _) => pre_includes.pop().ok_or_else(|| node.error("`source` is missing"))?,
            (false, Language::Fortran) => format!("{GENERATED}.f90"),
            (false, _) => format!("{GENERATED}.txt"),
        };
        let defines =
            node.table("defines")?.iter().map(|(name, value)| Ok((name.clone(), value.expression(names)?)));
        let mut launch = Launch {
            kernel: match node.get("name") {
                None if language.is_shader() => shaders::USUAL_ENTRY_POINT.into(),
                _ => node.need("name")?.name()?,
            },
            language,
            source,
            pre_includes,
            generator,
            compiler: node.get("compiler").map(|compiler| compiler.template(names)).transpose()?,
            flags: flags(node, names)?,
            defines: defines.collect::<Result<_, Invalid>>()?,
            template_arguments: node
                .list("template_args")
                .iter()
                .map(|item| item.expression(names))
                .collect::<Result<_, _>>()?,
            shared_memory: node.get("shared_memory").map_or(Ok(0.into()), |bytes| bytes.expression(names))?,
            arguments: self.arguments(node, language)?,
            symbols: self.symbols(language),
            returns: node.truth("returns_time")? == Some(true),
            ..Launch::default()
        };
        launch.extensions = self.extensions(node)?;
        if is_portable(node) {
            let setting = if node.get("hip_flags").is_some() { "hip_flags" } else { "flags" };
            launch.hip_flags = Some(flag_list(node.list(setting), names)?);
        }
        if language.is_shader() {
            launch.symbols = shaders::specialization(node, names)?;
        }
        if let Some(annotated) = annotated {
            pragmas::apply(annotated, node, self.names, &mut launch)?;
        } else if node.truth("pragmas")? == Some(true) {
            return Err(node.error("only a problem's single [kernel] can take its settings from pragmas"));
        } else if language == Language::Triton {
            triton::read_kernel(node, names, &mut launch)?;
            launch.grid = padded(self.axes(node, "grid")?.ok_or_else(|| node.error("`grid` is missing"))?);
        } else if !language.is_host_code() {
            (launch.block, launch.grid) = self.geometry(node)?;
        }
        Ok(launch)
    }

    /// Returns their names among the problem's sources.
    fn add_files(&mut self, files: &[Node], language: Language) -> Result<Vec<String>, Invalid> {
        if let ([_, second, ..], Language::Spirv) = (files, language) {
            return Err(second.error("a SPIR-V shader is one file"));
        }
        let add = |file: &Node| match language {
            Language::Spirv => file.blame(self.collector.add_binary_file(file.text()?)),
            _ => file.blame(self.collector.add_file(file.text()?)),
        };
        files.iter().map(add).collect()
    }

    fn extensions(&self, node: &Node) -> Result<Extensions, Invalid> {
        Ok(Extensions {
            cluster: self.axes(node, "cluster")?.map(padded),
            carveout: node.get("carveout").map(|percent| percent.expression(self.names)).transpose()?,
            cooperative: node.truth("cooperative")?,
            lifts_limits: false,
        })
    }

    fn symbols(&self, language: Language) -> BTreeMap<String, Argument> {
        let all = self.declarations.iter().filter(|_| language.has_device_variables());
        all.filter_map(|declared| Some((declared.symbol?.to_owned(), declared.argument.clone()))).collect()
    }

    /// By default all, but those that a CUDA kernel gets as symbols, and the arrays that others refer to.
    fn arguments(&self, node: &Node, language: Language) -> Result<Vec<Argument>, Invalid> {
        let pass = |declared: &Declaration<'_>, expected: bool| match (declared.array, expected) {
            (Some(buffer), true) => Ok(Argument::Expected { buffer }),
            (None, true) => Err(node.error(format_args!("`{}` is no array", declared.name))),
            (_, false) if is_portable(node) && as_passed_in(Language::Hip, &declared.argument).is_none() => {
                Err(node.error(format_args!("`{}` cannot be passed in hip", declared.name)))
            }
            (_, false) => as_passed_in(language, &declared.argument).ok_or_else(|| {
                node.error(format_args!(
                    "`{}` cannot be passed in {language}; list the `arguments`",
                    declared.name
                ))
            }),
        };
        let Some(listed) = node.get("arguments") else {
            let passed = self
                .declarations
                .iter()
                .filter(|declared| declared.symbol.is_none() || !language.has_device_variables())
                .filter(|declared| !self.is_referred_to(declared));
            return passed.map(|declared| pass(declared, false)).collect();
        };
        let find = |item: &Node| {
            let text = item.text()?;
            let name = text.strip_prefix("expected(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
            match self.declarations.iter().find(|declared| declared.name == name) {
                Some(declared) => pass(declared, name != text),
                None => Err(item.error(unknown("argument", name, self.declarations.iter().map(|d| d.name)))),
            }
        };
        listed.items().iter().map(find).collect()
    }

    fn is_referred_to(&self, declared: &Declaration<'_>) -> bool {
        let others = self.declarations.iter().filter(|other| other.array.is_none());
        declared.array.is_some()
            && others.flat_map(|other| other.argument.parts()).any(|part| part.buffer() == declared.array)
    }

    fn geometry(&self, node: &Node) -> Result<([Expr; 3], [Expr; 3]), Invalid> {
        let axes = |name| self.axes(node, name);
        // Kernel Tuner's names.
        let usual = ["x", "y", "z"]
            .map(|axis| format!("block_size_{axis}"))
            .map(|name| self.space.names().contains(&name).then_some(name));
        let usual = usual.iter().rposition(Option::is_some).map(|last| {
            usual[..=last].iter().map(|name| name.clone().map_or(1.into(), Expr::Parameter)).collect()
        });
        let block = axes("block")?
            .or(usual)
            .ok_or_else(|| node.error("give a `block`, or a parameter called block_size_x"))?;
        let grid = match (axes("grid")?, axes("grid_divisors")?) {
            (Some(grid), None) => grid,
            (None, divisors) => {
                let divisors = divisors.unwrap_or_else(|| block.clone()).into_iter().enumerate();
                let cluster = axes("cluster")?.unwrap_or_default();
                // A grid consists of whole clusters.
                let side =
                    |(axis, divisor)| match (Expr::ProblemSize(axis).ceil_div(divisor), cluster.get(axis)) {
                        (blocks, None) => blocks,
                        (blocks, Some(side)) => {
                            Expr::Call(Function::Multiply, vec![blocks.ceil_div(side.clone()), side.clone()])
                        }
                    };
                divisors.map(side).collect()
            }
            _ => return Err(node.error("give only one of `grid` and `grid_divisors`")),
        };

        Ok((padded(block), padded(grid)))
    }

    fn axes(&self, node: &Node, setting: &str) -> Result<Option<Vec<Expr>>, Invalid> {
        match node.list(setting) {
            [] => Ok(None),
            items if items.len() > 3 => Err(items[3].error("there are at most three axes")),
            items => items.iter().map(|item| self.product(item)).collect::<Result<Vec<_>, _>>().map(Some),
        }
    }

    /// An expression, or a list of factors.
    fn product(&self, node: &Node) -> Result<Expr, Invalid> {
        let mut factors: Vec<_> =
            node.items().iter().map(|factor| factor.expression(self.names)).collect::<Result<_, _>>()?;
        Ok(if factors.len() > 1 {
            Expr::Call(Function::Multiply, factors)
        } else {
            factors.pop().unwrap_or(1.into())
        })
    }
}

fn padded(axes: Vec<Expr>) -> [Expr; 3] {
    std::array::from_fn(|axis| axes.get(axis).cloned().unwrap_or(1.into()))
}

/// None if the language has no such arguments.
fn as_passed_in(language: Language, argument: &Argument) -> Option<Argument> {
    let on_processor = language.backend() == BackendKind::Host;
    let has_textures = matches!(language.backend(), BackendKind::Cuda | BackendKind::Opencl);
    let is_vector =
        |part: &Argument| matches!(part, Argument::Computed { components, .. } if components.len() > 1);
    match argument {
        // A reference on the processor reads the array itself.
        Argument::Texture(texture) if on_processor => {
            Some(Argument::Array { type_name: String::new(), buffer: texture.buffer })
        }
        Argument::Local { .. } if language != Language::Opencl => None,
        Argument::Choice { index, options } => {
            let options =
                options.iter().map(|option| as_passed_in(language, option)).collect::<Option<_>>()?;
            Some(Argument::Choice { index: index.clone(), options })
        }
        // Host code gets a vector or a complex number as it gets a struct.
        vector if language.is_host_code() && is_vector(vector) => Some(Argument::Struct {
            type_name: None,
            fields: vec![Field { value: vector.clone(), alignment: 1.into() }],
        }),
        _ if language.is_shader() && argument.parts().contains(&&Argument::Null) => None,
        _ if !has_textures
            && argument
                .parts()
                .iter()
                .any(|part| matches!(part, Argument::TensorMap(_) | Argument::Texture(_))) =>
        {
            None
        }
        _ => Some(argument.clone()),
    }
}
