//! Shows what the compiler would get.

use serde::Serialize;
use tunefleet_shared::device::DeviceClass;
use tunefleet_shared::space::Config;

use super::CompilePool;
use crate::backends::registry;
use crate::task::Task;

/// What the compiler gets for one launch.
#[derive(Serialize)]
pub struct Listing {
    pub kernel: String,
    pub flags: Vec<String>,
    /// Its macros and its files, as one text.
    pub source: String,
}

impl CompilePool {
    /// Runs generators, but no compiler.
    pub async fn list(
        &self,
        task: &Task,
        config: &Config,
        class: &DeviceClass,
    ) -> anyhow::Result<Vec<Listing>> {
        let mut listings = Vec::new();
        for launch in &task.problem.launches {
            let build = launch.on(class.backend).build(task.problem.scope(&class.attributes), config)?;
            let generated = self.generate(task, &build).await?;
            let sources = generated.as_ref().unwrap_or(&task.problem.sources);
            let files = build.pre_includes.iter().chain([&build.source]);
            let others = sources.iter().filter(|(name, _)| !files.clone().any(|file| file == *name));
            let macros = build.macro_lines();
            let texts =
                files.clone().map(|name| format!("#line 1 \"{name}\"\n{}\n", sources[name].trim_end()));
            let rest =
                others.map(|(name, text)| format!("#if 0 /* {name} */\n{}\n#endif\n", text.trim_end()));
            let source = macros.chain(texts).chain(rest).collect();
            let implied = registry::get(build.language.backend())?.implied_flags(build.language);
            let flags = implied.iter().map(|&flag| flag.to_owned()).chain(build.flags).collect();
            listings.push(Listing { kernel: build.name_expression, flags, source });
        }
        Ok(listings)
    }
}
