//! Makes a function of a section. It takes the section's variables, and returns its own time in milliseconds.
//!
//! Arrays are copied to the device before the clock starts, and back after it has stopped.

use super::{AnnotatedSource, Line, Model, Section, Variable};
use crate::problem::Element;

const C_CLOCK: &str = "#include <time.h>
static double tunefleet_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}
";
/// A time of 0 counts as a failure, so no time is below a nanosecond.
const SHORTEST_MS: &str = "1e-6";

impl AnnotatedSource {
    /// A source with the preprocessor's lines, and a function for each of these sections.
    pub(crate) fn wrap(&self, sections: &[Section]) -> String {
        let function = |section: &Section| {
            if self.is_fortran { self.fortran_function(section) } else { self.c_function(section) }
        };
        let functions: String = sections.iter().map(function).collect();
        format!("{}{}{functions}", self.quote(&self.preprocessor), if self.is_fortran { "" } else { C_CLOCK })
    }

    /// The lines, marked so that a compiler's errors name their place in the user's file.
    fn quote(&self, lines: &[Line]) -> String {
        let mut text = String::new();
        let mut next = 0;
        for Line { number, text: line } in lines {
            // A mark between a directive and its loop would part them, so only gaps get one.
            if *number != next {
                text += &format!("#line {number} {:?}\n", self.file);
            }
            text += &format!("{line}\n");
            next = number + 1 + line.matches('\n').count();
        }
        text
    }

    fn c_function(&self, section: &Section) -> String {
        let parameter = |Variable { name, type_name, is_array, .. }: &Variable| {
            format!("{type_name}{} {name}", if *is_array { "*" } else { "" })
        };
        let parameters = Vec::from_iter(section.variables.iter().map(parameter)).join(", ");
        let [enter, exit] = data_directives(section, "#pragma ", |array| {
            format!("{}[0:({})]", array.name, array.sizes.join(") * ("))
        });
        let [before, body, after] =
            [&self.initialization, &section.body, &self.deinitialization].map(|lines| self.quote(lines));
        format!(
            "double {}({parameters}) {{\n{before}{enter}\
             const double tunefleet_start = tunefleet_now_ms();\n{{\n{body}}}\n\
             const double tunefleet_elapsed = tunefleet_now_ms() - tunefleet_start;\n{exit}{after}\
             return tunefleet_elapsed + {SHORTEST_MS};\n}}\n",
            section.name
        )
    }

    fn fortran_function(&self, section: &Section) -> String {
        let names =
            Vec::from_iter(section.variables.iter().map(|variable| variable.name.as_str())).join(", &\n");
        // The sides of an array may be variables, which must be declared before it.
        let (arrays, numbers): (Vec<_>, Vec<_>) =
            section.variables.iter().partition(|variable| variable.is_array);
        let declarations: String = numbers.into_iter().chain(arrays).map(fortran_declaration).collect();
        let [enter, exit] = data_directives(section, "!$", |array| array.name.clone());
        let [before, body, after] =
            [&self.initialization, &section.body, &self.deinitialization].map(|lines| self.quote(lines));
        format!(
            "function {}({names}) result(tunefleet_elapsed)\nuse iso_c_binding\nimplicit none\n{declarations}\
             integer(c_int64_t) :: tunefleet_start, tunefleet_stop, tunefleet_rate\nreal(c_float) :: tunefleet_elapsed\n{before}{enter}\
             call system_clock(tunefleet_start, tunefleet_rate)\n{body}call system_clock(tunefleet_stop)\n{exit}{after}\
             tunefleet_elapsed = real(1d3 * (tunefleet_stop - tunefleet_start) / tunefleet_rate) + {SHORTEST_MS}\nend function\n",
            section.name
        )
    }
}

fn fortran_declaration(Variable { name, type_name, is_array, sizes }: &Variable) -> String {
    let kind = match Element::of_type(type_name) {
        Element::F32 => "real(c_float)".to_owned(),
        Element::F64 => "real(c_double)".to_owned(),
        integer => format!("integer(c_int{}_t)", 8 * integer.bytes()),
    };
    let shape = if *is_array { format!("({})", sizes.join(", ")) } else { String::new() };
    format!("{kind} :: {name}{shape}\n")
}

/// The directives that put the section's arrays on the device, and those that bring them back.
fn data_directives(section: &Section, prefix: &str, whole: impl Fn(&Variable) -> String) -> [String; 2] {
    let directives = match section.model {
        Some(Model::OpenAcc) => ["acc enter data copyin(", "acc exit data copyout("],
        Some(Model::OpenMpTarget) => ["omp target enter data map(to: ", "omp target exit data map(from: "],
        Some(Model::OpenMp) | None => return Default::default(),
    };
    let arrays = || section.variables.iter().filter(|variable| variable.is_array);
    directives
        .map(|directive| arrays().map(|array| format!("{prefix}{directive}{})\n", whole(array))).collect())
}
