//! Reads a Kernel Tuner cache file.

use std::collections::HashMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::{Contents, FAILED_TIME, Subject, python, timed};
use crate::problem::ProblemSize;
use crate::trial::{Failure, FailureKind, Outcome};
use crate::{Invalid, Value, invalid};

const FAILURES: [&str; 4] =
    ["InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig", "ErrorConfig"];

#[derive(Deserialize)]
struct Cache {
    device_name: Option<String>,
    kernel_name: String,
    #[serde(default)]
    problem_size: Json,
    tune_params_keys: Vec<String>,
    #[serde(deserialize_with = "entries")]
    cache: Vec<HashMap<String, Value>>,
}

/// The entries in file order, without their lists of samples, which are most of the file.
fn entries<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<HashMap<String, Value>>, D::Error> {
    struct Entries;
    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<HashMap<String, Value>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object of results")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut entries = Vec::new();
            while let Some((IgnoredAny, entry)) = map.next_entry::<_, HashMap<String, Json>>()? {
                let kept = entry.into_iter().filter(|(name, json)| name != "times" || !json.is_array());
                entries.push(kept.map(|(name, json)| (name, python::parameter_value(&json))).collect());
            }
            Ok(entries)
        }
    }
    deserializer.deserialize_map(Entries)
}

/// A run that was killed leaves the file open, with a result on each line and the last perhaps cut short.
fn close(text: &str) -> Option<Cache> {
    let text = text.trim_end();
    let ends = [text, text.rsplit_once('\n')?.0];
    ends.iter().find_map(|whole| {
        serde_json::from_str(&format!("{}}}}}", whole.trim_end().trim_end_matches(','))).ok()
    })
}

pub(super) fn read(text: &str) -> Result<Contents, Invalid> {
    let parsed = serde_json::from_str(text)
        .or_else(|error| if error.is_eof() { close(text).ok_or(error) } else { Err(error) });
    let cache: Cache = parsed.map_err(|error| Invalid(format!("not a Kernel Tuner cache file: {error}")))?;
    let mut rows = Vec::new();
    for (entry, number) in cache.cache.into_iter().zip(1..) {
        let Some(values) = cache.tune_params_keys.iter().map(|name| entry.get(name).cloned()).collect()
        else {
            invalid!("result {number} lacks a parameter");
        };
        let failed = |kind, name: &str| Outcome::Failed(Failure::new(kind, format!("recorded as {name}")));
        // Which field names a failure depends on the version and on the objective.
        let is_failure = |value: &&Value| matches!(value, Value::Text(name) if FAILURES.contains(&&**name));
        let outcome = match entry.values().find(is_failure).or(entry.get("time")) {
            // Kernel Tuner writes these for configurations outside the space.
            Some(Value::Text(name)) if &**name == "InvalidConfig" => continue,
            Some(Value::Text(name)) if name.starts_with("Compilation") => {
                failed(FailureKind::CompileError, name)
            }
            Some(Value::Text(name)) if FAILURES.contains(&&**name) => failed(FailureKind::LaunchError, name),
            Some(Value::Text(time)) if ["nan", "inf"].contains(&&**time) => {
                failed(FailureKind::LaunchError, time)
            }
            time => match time.and_then(|time| time.to_float().ok()) {
                Some(FAILED_TIME..) => failed(FailureKind::LaunchError, "a failure"),
                time => timed(time).map_err(|error| error.within(format_args!("result {number}")))?,
            },
        };
        rows.push((values, outcome));
    }
    let axes = if cache.problem_size.is_array() {
        cache.problem_size
    } else {
        Json::Array(vec![cache.problem_size])
    };
    let subject = Subject { key: Some(cache.kernel_name), size: size(axes), device: cache.device_name };
    // Two runs that share a cache file may both append a configuration, and Python keeps the last.
    let mut contents =
        Contents { subject, names: cache.tune_params_keys, may_repeat: true, ..Contents::default() };
    rows.into_iter().for_each(|(values, outcome)| contents.push(values, outcome));
    Ok(contents)
}

/// `None` for a size that is an expression or a function.
fn size(axes: Json) -> Option<ProblemSize> {
    let extent = |axis: &Value| u64::try_from(axis.to_int().ok()?).ok();
    Vec::<Value>::deserialize(axes).ok()?.iter().map(extent).collect::<Option<Vec<_>>>()?.try_into().ok()
}
