//! Builds a problem in memory, from source text and arrays.
//!
//! The builder collects the settings that a problem file would have, and the problem file's reader checks
//! them. So a setting means the same in both, and docs/problems.md describes it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tunefleet_shared::capture::SearchPaths;
use tunefleet_shared::problem_file::{self, Declared};
use tunefleet_shared::{FileError, Invalid, Value};

/// A number that arrays can be made of.
pub trait Element: Copy {
    /// As a problem file spells it.
    const TYPE: &'static str;

    fn append_to(self, bytes: &mut Vec<u8>);
}

macro_rules! elements {
    ($($number:ty => $name:literal),*) => {$(
        impl Element for $number {
            const TYPE: &'static str = $name;

            fn append_to(self, bytes: &mut Vec<u8>) {
                bytes.extend(self.to_le_bytes());
            }
        }
    )*};
}

elements! {
    i8 => "int8", i16 => "int16", i32 => "int32", i64 => "int64",
    u8 => "uint8", u16 => "uint16", u32 => "uint32", u64 => "uint64",
    f32 => "float32", f64 => "float64"
}

/// The arguments are passed to the kernel in the order in which they are added.
#[derive(Clone)]
pub struct ProblemBuilder {
    key: String,
    settings: Json,
    /// Sources and arrays, by the names that the settings use.
    files: Vec<(String, Arc<[u8]>)>,
    /// The first misuse, which is reported when the problem is read.
    mistake: Option<Invalid>,
    /// Uploads and workers stream arrays from files, so they are written to a private folder at the first read.
    folder: Arc<OnceLock<TempDir>>,
}

impl ProblemBuilder {
    /// The key names the wisdom file.
    pub fn new(key: &str) -> Self {
        Self {
            key: key.into(),
            settings: json!({"key": key}),
            files: Vec::new(),
            mistake: None,
            folder: Arc::default(),
        }
    }

    /// Adds an axis of the problem size, under a name that expressions can use.
    pub fn size(self, name: &str, extent: u32) -> Self {
        self.setting(&["size", name], json!(extent))
    }

    /// Adds a tunable parameter. Its first value is the default.
    pub fn parameter(self, name: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        let values: Vec<Value> = values.into_iter().map(Into::into).collect();
        self.setting(&["parameters", name], json!(values))
    }

    /// Sets the Python expressions that every configuration must satisfy.
    pub fn restrictions(self, expressions: &[&str]) -> Self {
        self.setting(&["restrictions"], json!(expressions))
    }

    /// Sets the function to tune, and its source. The extension of `file_name` tells the language.
    pub fn kernel(self, name: &str, file_name: &str, text: &str) -> Self {
        self.header(file_name, text)
            .setting(&["kernel", "name"], json!(name))
            .setting(&["kernel", "source"], json!(file_name))
    }

    /// Adds a file that the kernel includes.
    pub fn header(self, file_name: &str, text: &str) -> Self {
        self.file(file_name, text.as_bytes().into())
    }

    /// Adds a number as an argument. Its value is a Python expression.
    pub fn scalar(self, name: &str, type_name: &str, value: &str) -> Self {
        self.setting(&["arguments", name], json!({"type": type_name, "value": value}))
    }

    /// Adds an array as an argument. Unless [`ProblemBuilder::expect`] names it, the kernel must leave it as it is.
    pub fn array<T: Element>(self, name: &str, contents: &[T]) -> Self {
        let file = format!("array-{}.bin", self.files.len());
        self.file(&file, bytes_of(contents))
            .setting(&["arguments", name], json!({"type": T::TYPE, "file": file}))
    }

    /// Says what an array must hold after the launch.
    pub fn expect<T: Element>(mut self, name: &str, contents: &[T]) -> Self {
        if self.settings["arguments"][name]["type"] != T::TYPE {
            self.refuse(format!("`{name}` is not an array of {} that was added before", T::TYPE));
        }
        let file = format!("array-{}.bin", self.files.len());
        self.file(&file, bytes_of(contents)).setting(&["arguments", name, "expect_file"], json!(file))
    }

    /// Gives any other setting of a problem file, such as `["kernel", "flags"]`. Each can be given once.
    pub fn setting(mut self, path: &[&str], value: Json) -> Self {
        let place = path.iter().try_fold(&mut self.settings, |table, &name| {
            (table.is_object() || table.is_null()).then(|| &mut table[name])
        });
        match place.filter(|place| place.is_null()) {
            Some(place) => *place = value,
            None => self.refuse(format!("`{}` is given twice", path.join("."))),
        }
        self
    }

    fn file(mut self, name: &str, contents: Arc<[u8]>) -> Self {
        let is_inside_folder =
            Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)));
        if !is_inside_folder || self.files.iter().any(|(other, _)| other == name) {
            self.refuse(format!("the file name `{name}` is given twice, or is not a plain relative path"));
        }
        self.files.push((name.into(), contents));
        // A clone that was read already keeps its own files.
        self.folder = Arc::default();
        self
    }

    fn refuse(&mut self, reason: String) {
        self.mistake.get_or_insert(Invalid(reason));
    }

    /// The problem's data files last as long as the builder or one of its clones.
    pub(super) fn read(&self, paths: &SearchPaths) -> Result<Declared, FileError> {
        let label = Path::new(&self.key);
        let read = || {
            if let Some(mistake) = &self.mistake {
                return Err(mistake.clone());
            }
            problem_file::read_settings(&self.settings, self.written_folder()?, paths)
        };
        let mut declared = read().map_err(|cause| FileError::new(label, cause))?;
        declared.inputs.iter_mut().for_each(|input| label.clone_into(&mut input.path));
        Ok(declared)
    }

    fn written_folder(&self) -> std::io::Result<&Path> {
        if let Some(folder) = self.folder.get() {
            return Ok(folder.path());
        }
        let folder = tunefleet_shared::files::scratch_folder()?;
        for (name, contents) in &self.files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
            std::fs::write(path, contents)?;
        }
        Ok(self.folder.get_or_init(|| folder).path())
    }
}

fn bytes_of<T: Element>(contents: &[T]) -> Arc<[u8]> {
    let mut bytes = Vec::with_capacity(size_of_val(contents));
    contents.iter().for_each(|element| element.append_to(&mut bytes));
    bytes.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy_kernel() -> ProblemBuilder {
        ProblemBuilder::new("copy")
            .size("n", 2)
            .parameter("unroll", [1, 2, 4])
            .restrictions(&["unroll <= n"])
            .kernel("copy", "copy.c", "#include \"util/copy.h\"")
            .header("util/copy.h", "void copy(float* to) {}")
            .array("to", &[0.0f32; 2])
    }

    fn refusal(builder: ProblemBuilder) -> String {
        builder.read(&SearchPaths::default()).err().unwrap().to_string()
    }

    #[test]
    fn sources_and_arrays_reach_the_problem() {
        let builder = copy_kernel().expect("to", &[1.0f32, 2.0]);
        let input = builder.read(&SearchPaths::default()).unwrap().inputs.remove(0);
        let problem = &input.problem;
        assert!(problem.sources.values().any(|text| text.contains("void copy")));
        let expected = problem.buffers[0].reference().unwrap().read(problem, &input.data).unwrap();
        assert_eq!(expected, [1.0f32, 2.0].map(f32::to_le_bytes).concat());
    }

    #[test]
    fn mistakes_are_reported_with_their_place() {
        assert_eq!(refusal(copy_kernel().size("n", 3)), "copy: `size.n` is given twice");
        assert!(refusal(copy_kernel().expect("to", &[1i32, 2])).contains("not an array of int32"));
        assert!(refusal(copy_kernel().expect("to", &[1.0f32])).contains("has 4 bytes, and the array has 8"));
        assert!(refusal(copy_kernel().header("../x.h", "")).contains("not a plain relative path"));
        assert!(refusal(copy_kernel().scalar("m", "int", "size")).starts_with("copy: arguments.m.value: "));
    }
}
