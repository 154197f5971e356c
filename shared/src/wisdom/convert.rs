//! Carries a file's records over to a kernel whose parameters have changed.

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::line::Line;
use super::{Listing, WisdomFile};
use crate::Value;
use crate::space::{Config, Parameter, Space};

/// Kernel Launcher needs a number as each record's time, and takes the lower in a tie. A converted record has
/// no time, so it gets one that no measurement can be mistaken for and that loses every tie.
const UNKNOWN_SCORE: f64 = 1e30;
/// The field in which a converted record keeps the values of the parameters that it has lost.
const REMOVED: &str = "removed_parameters";

impl WisdomFile {
    /// A parameter that the file lacks takes its default, as in Kernel Launcher.
    pub fn in_order_of(&self, space: &Space, record: &Listing) -> Config {
        let value =
            |parameter: &Parameter| self.value(record, &parameter.name).unwrap_or(&parameter.default).clone();
        Config(space.parameters.iter().map(value).collect())
    }

    /// Moves the file to the kernel's parameters, and returns a remark on that. Kernel Launcher would warn of a
    /// missing parameter, and ignore the whole file for an unknown one.
    pub(super) fn reshape(&mut self, space: &Space) -> String {
        let converted = |line: &Line| match line.record.as_ref().filter(|record| self.fits(record)) {
            Some(record) => Line::new(self.converted(record, space).to_string(), &self.objective),
            None => line.clone(),
        };
        self.lines = self.lines.iter().map(converted).collect();
        let names = space.names();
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

    /// Nobody has measured or checked the record's configuration in the new kernel.
    fn converted(&self, record: &Listing, space: &Space) -> Json {
        let mut removed = record.json[REMOVED].as_object().cloned().unwrap_or_default();
        let mut config = self.in_order_of(space, record);
        for (parameter, value) in space.parameters.iter().zip(&mut config.0) {
            let saved = removed.remove(&parameter.name).and_then(|saved| Value::deserialize(saved).ok());
            let is_new = self.value(record, &parameter.name).is_none();
            if let Some(saved) = saved.filter(|saved| is_new && parameter.position(saved).is_some()) {
                *value = saved;
            }
        }
        let names = space.names();
        for (name, value) in self.parameters.iter().zip(&record.config.0) {
            if !names.contains(name) {
                removed.insert(name.clone(), json!(value));
            }
        }
        let mut line = record.json.as_object().cloned().unwrap_or_default();
        line.retain(|name, _| name != REMOVED);
        line.insert("config".into(), json!(config));
        line.insert("time".into(), json!(UNKNOWN_SCORE));
        line.insert(self.objective.clone(), json!(UNKNOWN_SCORE));
        line.insert("verified".into(), json!(false));
        line.insert("converted".into(), json!(true));
        if !removed.is_empty() {
            line.insert(REMOVED.into(), Json::Object(removed));
        }
        Json::Object(line)
    }
}
