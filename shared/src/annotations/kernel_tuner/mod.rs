//! Kernel Tuner's `#pragma tuner` and `!$tuner` directives, which mark a section of a program to be tuned alone.
//!
//! A section lies between `tuner start NAME VARIABLE(TYPE:SIZE) ...` and `tuner stop`. Those that start with
//! `tuner initialize` and `tuner deinitialize` run before and after each, and are not timed.

mod wrapper;

use std::sync::LazyLock;

use regex::Regex;

use crate::problem::Language;
use crate::{Invalid, invalid, unknown};

pub(crate) struct AnnotatedSource {
    file: String,
    is_fortran: bool,
    /// The preprocessor's lines outside the sections.
    preprocessor: Vec<Line>,
    sections: Vec<Section>,
    initialization: Vec<Line>,
    deinitialization: Vec<Line>,
}

#[derive(Clone)]
struct Line {
    /// Counted from 1.
    number: usize,
    /// With the lines that continue it.
    text: String,
}

#[derive(Clone)]
pub(crate) struct Section {
    pub name: String,
    pub variables: Vec<Variable>,
    pub model: Option<Model>,
    body: Vec<Line>,
}

#[derive(Clone)]
pub(crate) struct Variable {
    pub name: String,
    /// Without the star of an array.
    pub type_name: String,
    pub is_array: bool,
    /// The sides of an array, or the value of a number.
    pub sizes: Vec<String>,
}

/// Whose directives a section has.
#[derive(Clone, Copy, PartialEq)]
#[allow(clippy::enum_variant_names, reason = "these are the standards' own names")]
pub(crate) enum Model {
    OpenMp,
    /// OpenMP with `target` regions, whose data lies on a device.
    OpenMpTarget,
    OpenAcc,
}

impl Model {
    fn of(body: &[Line]) -> Option<Self> {
        static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)^\s*(?:#\s*pragma\s+|!\$)(acc|omp\s+target|omp)\b").expect("a valid pattern")
        });
        let kinds: Vec<_> =
            body.iter().filter_map(|line| Some(DIRECTIVE.captures(&line.text)?[1].to_lowercase())).collect();
        let has = |end: &str| kinds.iter().any(|kind| kind.ends_with(end));
        [("acc", Self::OpenAcc), ("target", Self::OpenMpTarget), ("omp", Self::OpenMp)]
            .into_iter()
            .find(|(end, _)| has(end))
            .map(|(_, model)| model)
    }

    pub(crate) fn gcc_flag(self) -> &'static str {
        match self {
            Self::OpenMp | Self::OpenMpTarget => "-fopenmp",
            Self::OpenAcc => "-fopenacc",
        }
    }
}

impl AnnotatedSource {
    pub(crate) fn read(file: &str, text: &str, language: Language) -> Result<Self, Invalid> {
        static MARK: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?is)^\s*(?:#\s*pragma\s+|!\$)tuner\s+(\w+)(.*)").expect("a valid pattern")
        });
        let mut source = Self {
            file: file.into(),
            is_fortran: language == Language::Fortran,
            preprocessor: Vec::new(),
            sections: Vec::new(),
            initialization: Vec::new(),
            deinitialization: Vec::new(),
        };
        let mut lines = logical_lines(text).into_iter();
        while let Some(line) = lines.next() {
            let Some(mark) = MARK.captures(&line.text) else {
                let directive = line.text.trim_start().strip_prefix('#').map(str::trim_start);
                source.preprocessor.extend(
                    directive.is_some_and(|directive| !directive.starts_with("pragma")).then_some(line),
                );
                continue;
            };
            let mut body = Vec::new();
            let end = lines.by_ref().find_map(|line| {
                let end = MARK.captures(&line.text).map(|end| end[1].to_lowercase());
                body.extend(end.is_none().then_some(line));
                end
            });
            let place = format!("{file}, line {}", line.number);
            match mark[1].to_lowercase().as_str() {
                "start" | "initialize" | "deinitialize" if end.as_deref() != Some("stop") => {
                    invalid!("{place}: its `tuner stop` is missing")
                }
                "start" => {
                    source.sections.push(Section::read(&mark[2], body).map_err(|error| error.within(place))?)
                }
                "initialize" => source.initialization.append(&mut body),
                "deinitialize" => source.deinitialization.append(&mut body),
                other => invalid!(
                    "{place}: a section opens with `start`, `initialize` or `deinitialize`, not `{other}`"
                ),
            }
        }
        Ok(source)
    }

    pub(crate) fn section(&self, name: &str) -> Result<&Section, Invalid> {
        if self.sections.is_empty() {
            invalid!("{} has no `tuner start` directive", self.file);
        }
        let found = self.sections.iter().find(|section| section.name == name);
        found.ok_or_else(|| unknown("section", name, self.sections.iter().map(|section| &section.name)))
    }

    /// The name and the body of each macro that has no parameters, in the order of the source.
    pub(crate) fn macros(&self) -> impl Iterator<Item = (&str, &str)> {
        static DEFINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\s*#\s*define\s+(\w+)\s+(.*?)\s*(?://.*|/\*.*)?$").expect("a valid pattern")
        });
        self.preprocessor.iter().filter_map(|line| DEFINE.captures(&line.text)).map(|found| {
            let (_, [name, body]) = found.extract();
            (name, body)
        })
    }

    /// Whether the source defines this macro only if nobody else has.
    pub(crate) fn is_fall_back(&self, name: &str) -> bool {
        self.preprocessor.iter().any(|line| words(&line.text).take(2).eq(["ifndef", name]))
    }

    /// Whether a section needs a macro of this name from outside.
    pub(crate) fn lacks_macro(&self, section: &Section, name: &str) -> bool {
        let sizes = section.variables.iter().flat_map(|variable| &variable.sizes);
        let mut texts = section.body.iter().chain(&self.preprocessor).map(|line| &line.text).chain(sizes);
        let is_defined = self.macros().any(|(defined, _)| defined == name) && !self.is_fall_back(name);
        !is_defined && texts.any(|text| words(text).any(|word| word == name))
    }
}

impl Section {
    /// `header` is what follows `tuner start`.
    fn read(header: &str, body: Vec<Line>) -> Result<Self, Invalid> {
        static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(\w+)\(\s*([\w ]+?)\s*(\*?)\s*(?::((?:[^()]|\([^()]*\))*))?\)|\S+")
                .expect("a valid pattern")
        });
        let header = header.replace("\\\n", " ");
        let (name, rest) = header.trim().split_once(char::is_whitespace).unwrap_or((header.trim(), ""));
        if !words(name).eq([name]) {
            invalid!("`tuner start` needs the section's name");
        }
        let variable = |found: regex::Captures<'_>| {
            let Some(name) = found.get(1) else { invalid!("`{}` is not NAME(TYPE:SIZE)", &found[0]) };
            let sizes = found
                .get(4)
                .into_iter()
                .flat_map(|sizes| sizes.as_str().split(','))
                .map(|size| size.trim().to_owned());
            let variable = Variable {
                name: name.as_str().into(),
                type_name: found[2].into(),
                is_array: !found[3].is_empty(),
                sizes: sizes.collect(),
            };
            if variable.is_array && variable.sizes.is_empty() {
                invalid!("the array `{}` needs a size, as in {0}(float*:N)", variable.name);
            }
            Ok(variable)
        };
        let variables = VARIABLE.captures_iter(rest).map(variable).collect::<Result<_, _>>()?;
        Ok(Self { name: name.into(), variables, model: Model::of(&body), body })
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c != '_' && !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// A line that ends in a backslash is joined with the next.
fn logical_lines(text: &str) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (text, number) in text.lines().zip(1..) {
        match lines.last_mut().filter(|last| last.text.ends_with('\\')) {
            Some(last) => last.text.extend(["\n", text]),
            None => lines.push(Line { number, text: text.into() }),
        }
    }
    lines
}
