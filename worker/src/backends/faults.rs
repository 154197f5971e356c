//! Tells from a process's end and a compiler's log whether the configuration or the machine is at fault.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use tunefleet_measure::Fault;
use tunefleet_shared::sources::without_header_folder;
use tunefleet_shared::trial::FailureKind;

use super::Sources;

/// A kernel's own errors never raise these signals. Users, schedulers and a shortage of memory do.
const SIGNALS_FROM_OUTSIDE: [i32; 5] =
    [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT];

/// What compilers, linkers and shells print when the machine lacks something, in lower case.
const MACHINE_SYMPTOMS: [&str; 14] = [
    "no space left on device",
    "disk quota exceeded",
    "read-only file system",
    "input/output error",
    "too many open files",
    "cannot allocate memory",
    "virtual memory exhausted",
    "resource temporarily unavailable",
    "killed signal terminated",
    "terminated signal terminated",
    "cannot execute",
    "cannot find -l",
    "cannot open module file",
    "error while loading shared libraries",
];

/// Whether something other than its own code has ended a process.
pub(crate) fn is_kill(status: ExitStatus) -> bool {
    status.signal().is_some_and(|signal| SIGNALS_FROM_OUTSIDE.contains(&signal))
}

/// The fault of a process that ended while it ran a user's code.
pub(crate) fn death_of_executor(status: ExitStatus) -> Fault {
    if is_kill(status) {
        Fault::killed(format!("the executor process was killed ({status})"))
    } else {
        Fault::crashed(format!("the executor process died ({status})"))
    }
}

/// A compiler's log as a fault, under the line that names its cause.
pub(super) fn compile_error(log: &str, sources: &Sources) -> Fault {
    let log = without_header_folder(log);
    let blames_machine = |line: &&str| {
        let lower = line.to_lowercase();
        // A compiler quotes the user's lines behind a bar, and those may say anything.
        let has_symptom =
            !line.contains(" | ") && MACHINE_SYMPTOMS.iter().any(|symptom| lower.contains(symptom));
        has_symptom || missing_header(line).is_some_and(|name| !is_included_in_quotes(name, sources))
    };
    if let Some(line) = log.lines().find(blames_machine) {
        return Fault::machine(line.trim());
    }
    let is_cause =
        |line: &&str| ["error", "undefined reference"].iter().any(|word| line.to_lowercase().contains(word));
    let cause = log.lines().find(is_cause).or(log.lines().next()).unwrap_or_default();
    Fault::config(FailureKind::CompileError, format!("{}\n{log}", cause.trim()))
}

/// The header that a line of GCC's or Clang's log says is missing.
fn missing_header(line: &str) -> Option<&str> {
    let (_, message) = line.split_once("fatal error: ")?;
    let of_gcc = message.strip_suffix(": No such file or directory");
    of_gcc.or(message.strip_suffix(" file not found").map(|name| name.trim_matches('\'')))
}

/// Such a header belongs to the problem, and no machine is expected to have it.
fn is_included_in_quotes(name: &str, sources: &Sources) -> bool {
    let quoted = format!("\"{name}\"");
    sources.values().any(|text| text.contains(&quoted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_machine_lacks_is_its_fault() {
        let sources = Sources::from([("k.c".into(), "#include <mkl.h>\n#include \"own.h\"\n".into())]);
        for (log, is_machines) in [
            ("k.c:1:10: fatal error: mkl.h: No such file or directory", true),
            ("k.c:1:10: fatal error: 'mkl.h' file not found", true),
            ("k.c:2:10: fatal error: own.h: No such file or directory", false),
            ("/usr/bin/ld: cannot find -lmkl: No such file or directory", true),
            ("cc1: fatal error: error writing to /tmp/k.s: No space left on device", true),
            ("cc: fatal error: Killed signal terminated program cc1", true),
            ("k.c:3:1: error: expected ';'\n    3 | puts(\"cannot execute\")", false),
        ] {
            assert_eq!(matches!(compile_error(log, &sources), Fault::Machine(_)), is_machines, "{log}");
        }
    }
}
