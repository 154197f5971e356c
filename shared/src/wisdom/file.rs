//! One wisdom file in memory. Lines that a merge does not concern keep their bytes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use utoipa::ToSchema;

use super::Record;
use crate::problem::ProblemSize;
use crate::space::{Config, Space};
use crate::{Invalid, Value, invalid};

const VERSION: &str = "1.0";
const OBJECTIVE: &str = "time";

#[derive(Deserialize)]
struct Header {
    version: String,
    objective: String,
    key: String,
    tunable_parameters: Vec<String>,
}

/// The parts of a record that decide a merge.
#[derive(Deserialize)]
struct Fields {
    config: Vec<Value>,
    problem_size: ProblemSize,
    time: Option<f64>,
    environment: Environment,
    #[serde(default)]
    simulated: bool,
}

#[derive(Deserialize)]
struct Environment {
    device_name: String,
}

struct Line {
    text: String,
    /// `None` for comments, and for lines that Kernel Launcher would skip too.
    fields: Option<Fields>,
}

impl Line {
    fn new(text: String) -> Self {
        Self { fields: serde_json::from_str(&text).ok(), text }
    }

    fn at(&self, device: &str, size: ProblemSize) -> Option<&Fields> {
        self.fields.as_ref().filter(|f| f.environment.device_name == device && f.problem_size == size)
    }
}

/// What a merge did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    /// With remarks on other records that the user should hear.
    Written(Vec<String>),
    /// The new record is simulated, and a measured one is in its place.
    KeptMeasured,
    /// Why the file was left as it is.
    Refused(String),
}

pub struct WisdomFile {
    header: String,
    parameters: Vec<String>,
    lines: Vec<Line>,
}

impl WisdomFile {
    /// Reads the file of this key. Text without a header or a record is a new file.
    pub fn parse(text: &str, key: &str, space: &Space) -> Result<Self, Invalid> {
        let mut lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let header = match lines.iter().position(|line| !line.starts_with('#')) {
            Some(position) => lines.remove(position).to_owned(),
            None => json!({"version": VERSION, "objective": OBJECTIVE, "key": key, "tunable_parameters": space.names()})
                .to_string(),
        };
        let fields: Header = serde_json::from_str(&header).map_err(|error| {
            Invalid(format!(
                "its first line is not a wisdom header ({error}); repair the file or move it away"
            ))
        })?;
        if fields.version != VERSION {
            invalid!("it has version {}, and only {VERSION} is known", fields.version);
        }
        if fields.key != key {
            invalid!(
                "it holds the key `{}`, and `{key}` needs the same file name; rename one key",
                fields.key
            );
        }
        if fields.objective != OBJECTIVE {
            invalid!("its objective is `{}`, not `{OBJECTIVE}`; write to another folder", fields.objective);
        }
        let lines = lines.into_iter().map(|line| Line::new(line.to_owned())).collect();
        Ok(Self { header, parameters: fields.tunable_parameters, lines })
    }

    /// For each device with a record of this size, the configuration that Kernel Launcher uses.
    pub fn incumbents(&self, size: ProblemSize, space: &Space) -> Vec<(String, Config)> {
        let records = self.lines.iter().filter_map(|line| line.fields.as_ref());
        let mut records: Vec<_> = records.filter(|f| f.problem_size == size && self.fits(f)).collect();
        let time = |fields: &Fields| fields.time.unwrap_or(f64::INFINITY);
        records.sort_by(|a, b| {
            a.environment.device_name.cmp(&b.environment.device_name).then(time(a).total_cmp(&time(b)))
        });
        records.dedup_by_key(|fields| fields.environment.device_name.clone());
        records.iter().map(|f| (f.environment.device_name.clone(), self.in_order_of(space, f))).collect()
    }

    /// Whether a new record, simulated or not, would replace one that is at least as real.
    pub fn covers(&self, device: &str, size: ProblemSize, simulated: bool) -> bool {
        self.lines.iter().filter_map(|line| line.at(device, size)).any(|old| simulated || !old.simulated)
    }

    /// Puts `record` in the place of all records of its device and size.
    pub fn merge(&mut self, space: &Space, record: &Record) -> Merge {
        if record.simulated && self.covers(&record.device_name, record.size, false) {
            return Merge::KeptMeasured;
        }
        let names = space.names();
        let reshaped =
            self.parameters.len() != names.len() || !names.iter().all(|n| self.parameters.contains(n));
        if reshaped && record.simulated && self.lines.iter().flat_map(|l| &l.fields).any(|f| !f.simulated) {
            let reason =
                "it has measured records with other parameters, which a simulated one may not change";
            return Merge::Refused(reason.into());
        }
        let superseded = |line: &Line| line.at(&record.device_name, record.size).is_some();
        let place = self.lines.iter().position(superseded).unwrap_or(self.lines.len());
        self.lines.retain(|line| !superseded(line));
        let mut remarks: Vec<_> = reshaped.then(|| self.reshape(space)).into_iter().collect();

        let value = |name: &String| record.config.0.get(names.iter().position(|own| own == name)?);
        let mut environment = Map::from_iter([("device_name".to_owned(), json!(record.device_name))]);
        environment.extend(record.environment.clone());
        let mut line = json!({
            "config": self.parameters.iter().map(value).collect::<Vec<_>>(),
            "problem_size": record.size,
            OBJECTIVE: record.time,
            "verified": record.verified,
            "environment": environment,
        });
        if record.simulated {
            line["simulated"] = json!(true);
        }
        self.lines.insert(place, Line::new(line.to_string()));

        let outside = |fields: &&Fields| {
            let values = self.in_order_of(space, fields).0;
            space.parameters.iter().zip(&values).any(|(parameter, value)| parameter.position(value).is_none())
        };
        if let stale @ 1.. = self.lines.iter().flat_map(|line| &line.fields).filter(outside).count() {
            remarks.push(format!(
                "{stale} other records use values that this kernel does not list; retune them"
            ));
        }
        Merge::Written(remarks)
    }

    fn fits(&self, fields: &Fields) -> bool {
        fields.config.len() == self.parameters.len()
    }

    /// A parameter that the file lacks takes its default, as in Kernel Launcher.
    fn in_order_of(&self, space: &Space, fields: &Fields) -> Config {
        let value = |name: &str| fields.config.get(self.parameters.iter().position(|own| own == name)?);
        Config(space.parameters.iter().map(|p| value(&p.name).unwrap_or(&p.default).clone()).collect())
    }

    /// Moves the file to the kernel's parameters. Kernel Launcher would warn of a missing one,
    /// and ignore the whole file for an unknown one.
    fn reshape(&mut self, space: &Space) -> String {
        let names = space.names();
        for position in 0..self.lines.len() {
            let line = &self.lines[position];
            let Some(fields) = line.fields.as_ref().filter(|fields| self.fits(fields)) else { continue };
            let mut record: Map<String, Json> = serde_json::from_str(&line.text).unwrap_or_default();
            record.insert("config".into(), json!(self.in_order_of(space, fields)));
            for (name, value) in
                self.parameters.iter().zip(&fields.config).filter(|(n, _)| !names.contains(n))
            {
                if let Json::Object(removed) = record.entry("removed_parameters").or_insert(json!({})) {
                    removed.insert(name.clone(), json!(value));
                }
            }
            self.lines[position] = Line::new(Json::Object(record).to_string());
        }
        let mut header: Map<String, Json> = serde_json::from_str(&self.header).unwrap_or_default();
        header.insert("tunable_parameters".into(), json!(names));
        self.header = Json::Object(header).to_string();
        let remark = format!(
            "the parameters changed from [{}] to [{}]; other records were converted, and are worth retuning",
            self.parameters.join(", "),
            names.join(", "),
        );
        self.parameters = names;
        remark
    }
}

impl fmt::Display for WisdomFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.header)?;
        self.lines.iter().try_for_each(|line| writeln!(f, "{}", line.text))
    }
}
