//! Which environment variables a child gets.

use std::ffi::OsString;

use crate::backends::registry;

/// Every child gets the variables whose names start with these, and those that a back end asks for.
const ALWAYS: [&str; 6] = ["LD_", "PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME", "PYTHONPATH"];

/// The starts of the names of variables that give access to something.
const SECRET_STARTS: [&str; 6] = ["TUNEFLEET_", "AWS_", "GOOGLE_", "AZURE_", "KUBECONFIG", "SSH_AUTH_SOCK"];
/// Parts of such names.
const SECRET_PARTS: [&str; 8] = ["TOKEN", "SECRET", "PASSW", "PGPASS", "CREDENTIAL", "_KEY", "APIKEY", "JWT"];
/// These would translate the compilers' messages, which tunefleet reads.
const LOCALE_STARTS: [&str; 2] = ["LANG", "LC_"];

/// The variables that compilers and kernels get besides those that all need. Each is a name, or the start of names
/// followed by `*`. Only its whole name passes a variable that looks like a secret.
#[derive(Debug, Clone, Default)]
pub struct PassedVariables(pub Vec<String>);

impl PassedVariables {
    /// For the user's own code: a site's compiler wrappers and licence servers need variables that no list foresees.
    pub fn all_but_secrets() -> Self {
        Self(vec!["*".into()])
    }

    pub(super) fn of_this_process(&self) -> Vec<(OsString, OsString)> {
        let mut passed: Vec<_> =
            std::env::vars_os().filter(|(name, _)| self.passes(&name.to_string_lossy())).collect();
        registry::ALL.iter().for_each(|(_, backend)| backend.amend_variables(&mut passed));
        passed
    }

    fn passes(&self, name: &str) -> bool {
        let of_backends = registry::ALL.iter().flat_map(|(_, backend)| backend.capabilities().environment);
        let is_needed = ALWAYS.iter().chain(of_backends).any(|start| name.starts_with(start));
        let is_asked_for = self
            .0
            .iter()
            .filter_map(|pattern| pattern.strip_suffix('*'))
            .any(|start| name.starts_with(start));
        self.0.iter().any(|whole| whole == name) || ((is_needed || is_asked_for) && !is_withheld(name))
    }
}

fn is_withheld(name: &str) -> bool {
    let name = name.to_uppercase();
    SECRET_STARTS.iter().chain(&LOCALE_STARTS).any(|start| name.starts_with(start))
        || SECRET_PARTS.iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_whole_name_passes_a_secret() {
        let names = ["PATH", "SITE_WRAPPER", "OTHER", "SITE_API_TOKEN", "AWS_REGION"];
        let passed = |patterns: &[&str]| {
            let variables = PassedVariables(patterns.iter().map(|&pattern| pattern.into()).collect());
            names.map(|name| variables.passes(name))
        };
        assert_eq!(passed(&[]), [true, false, false, false, false]);
        assert_eq!(passed(&["SITE_*"]), [true, true, false, false, false]);
        assert_eq!(passed(&["*"]), [true, true, true, false, false]);
        assert_eq!(passed(&["SITE_API_TOKEN"]), [true, false, false, true, false]);
    }
}
