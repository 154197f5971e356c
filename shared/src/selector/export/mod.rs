//! Writes wisdom and its selectors as a header for C and C++.

mod condition;

use std::collections::HashMap;

use super::{Choice, Rule, SelectorFile, Tree};
use crate::space::Config;
use crate::wisdom::{Listing, WisdomFile};
use crate::{Invalid, Value, invalid, original_bytes};

pub struct Header {
    pub text: String,
    pub warnings: Vec<String>,
}

/// Each selector must fit its file. It fails if there is no record at all.
pub fn header(kernels: &[(WisdomFile, Option<SelectorFile>)]) -> Result<Header, Invalid> {
    let mut writer = Writer::default();
    let with_records = kernels.iter().filter(|(wisdom, _)| wisdom.records().next().is_some());
    let entries: Vec<_> =
        with_records.map(|(wisdom, selector)| writer.kernel(wisdom, selector.as_ref())).collect();
    if entries.is_empty() {
        invalid!("there is no record to export");
    }
    let Writer { definitions, warnings, .. } = writer;
    let text = format!(
        "{}\n{}\nstatic const tunefleet_kernel tunefleet_kernels[] = {{\n    {}\n}};\n\n{}",
        include_str!("prelude.h"),
        definitions.concat(),
        entries.join(",\n    "),
        include_str!("lookup.h")
    );
    Ok(Header { text, warnings })
}

#[derive(Default)]
struct Writer {
    definitions: Vec<String>,
    /// The name of each configuration's array.
    configs: HashMap<Config, String>,
    warnings: Vec<String>,
}

impl Writer {
    /// Adds a definition, which is given its new name, and returns that name.
    fn define(&mut self, kind: &str, text: impl FnOnce(&str) -> String) -> String {
        let name = format!("tunefleet_{kind}_{}", self.definitions.len());
        self.definitions.push(text(&name) + "\n");
        name
    }

    /// C has no empty arrays, so one without items gets the filler.
    fn array(&mut self, item_type: &str, kind: &str, items: &[String], filler: &str) -> String {
        let lines: String = items.iter().map(|item| format!("    {item},\n")).collect();
        let lines = if items.is_empty() { format!("    {filler}\n") } else { lines };
        self.define(kind, |name| format!("static {item_type} {name}[] = {{\n{lines}}};"))
    }

    fn kernel(&mut self, wisdom: &WisdomFile, selector: Option<&SelectorFile>) -> String {
        let rule_of = |writer: &mut Self, device: Option<&str>| {
            let found = selector.and_then(|file| {
                Some((file, file.rules.iter().find(|rule| rule.device.as_deref() == device)?))
            });
            found.map_or("NULL".into(), |(file, rule)| writer.rule(wisdom, file, rule))
        };
        let records: Vec<&Listing> = wisdom.best().into_values().collect();
        let mut devices = Vec::new();
        for own in records.chunk_by(|a, b| a.device == b.device) {
            let rows: Vec<_> = own.iter().map(|record| self.record(record)).collect();
            let array = self.array("const tunefleet_record", "records", &rows, "");
            let rule = rule_of(self, Some(&own[0].device));
            devices.push(format!("{{{}, {}, {array}, {rule}}}", quoted(&own[0].device), rows.len()));
        }
        let names: Vec<_> = wisdom.parameters.iter().map(|name| quoted(name)).collect();
        let parameters = self.array("const char *const", "parameters", &names, "NULL");
        let array = self.array("const tunefleet_device", "devices", &devices, "");
        let for_others = rule_of(self, None);
        format!(
            "{{{}, {}, {parameters}, {}, {array}, {for_others}}}",
            quoted(&wisdom.key),
            names.len(),
            devices.len()
        )
    }

    fn record(&mut self, record: &Listing) -> String {
        let [x, y, z] = record.problem_size.0;
        format!("{{{{{x}, {y}, {z}}}, {:?}, {}}}", record.score, self.config(&record.config))
    }

    fn config(&mut self, config: &Config) -> String {
        if let Some(name) = self.configs.get(config) {
            return name.clone();
        }
        let values: Vec<_> = config.0.iter().map(value_in_c).collect();
        let name = self.array("const tunefleet_value", "config", &values, &value_in_c(&Value::Int(0)));
        self.configs.insert(config.clone(), name.clone());
        name
    }

    fn rule(&mut self, wisdom: &WisdomFile, selector: &SelectorFile, rule: &Rule) -> String {
        let offers: Vec<_> = rule.choices.iter().map(|choice| self.offer(wisdom, selector, choice)).collect();
        let body = statements(&rule.tree, &offers, 1);
        self.define("rule", |name| {
            format!(
                "static const tunefleet_value *{name}(const long long size[3]) {{\n    \
                 const double x = (double)size[0], y = (double)size[1], z = (double)size[2];\n    \
                 (void)x, (void)y, (void)z;\n{body}}}"
            )
        })
    }

    /// None if its conditions cannot be written in C.
    fn offer(&mut self, wisdom: &WisdomFile, selector: &SelectorFile, choice: &Choice) -> Option<Offer> {
        let Some(tests) = choice.conditions.iter().map(condition::in_c).collect::<Option<Vec<_>>>() else {
            let config = choice.config.describe(&selector.parameters);
            self.warnings.push(format!(
                "`{}`: {config} is left out of the rule, since its restrictions need more than arithmetic on whole numbers",
                wisdom.key
            ));
            return None;
        };
        let value = |name: &String| {
            choice.config.0.get(selector.parameters.iter().position(|own| own == name)?).cloned()
        };
        let config = self.config(&Config(wisdom.parameters.iter().filter_map(value).collect()));
        let test = (!tests.is_empty()).then(|| {
            let all = tests.join(" != 0 && ");
            self.define("is_valid", |name| {
                format!(
                    "static inline int {name}(const long long size[3]) {{\n    int failed = 0, *bad = &failed;\n    \
                     (void)size;\n    return {all} != 0 && !*bad;\n}}"
                )
            })
        });
        Some(Offer { config, test })
    }
}

/// The names of a choice's array, and of the function that says where it is valid, unless that is everywhere.
struct Offer {
    config: String,
    test: Option<String>,
}

fn statements(tree: &Tree, offers: &[Option<Offer>], depth: usize) -> String {
    let indent = "    ".repeat(depth);
    match tree {
        Tree::Split { feature, at_most, then, otherwise } => {
            let [then, otherwise] = [then, otherwise].map(|branch| statements(branch, offers, depth + 1));
            format!(
                "{indent}if ({feature} <= {at_most:?}) {{\n{then}{indent}}} else {{\n{otherwise}{indent}}}\n"
            )
        }
        Tree::Prefer(ranking) => {
            let mut text = String::new();
            for Offer { config, test } in
                ranking.iter().filter_map(|&position| offers.get(position)?.as_ref())
            {
                match test {
                    Some(test) => text += &format!("{indent}if ({test}(size)) return {config};\n"),
                    None => return text + &format!("{indent}return {config};\n"),
                }
            }
            text + &format!("{indent}return NULL;\n")
        }
    }
}

fn value_in_c(value: &Value) -> String {
    let (kind, integer) = match value {
        Value::Bool(truth) => ("BOOL", u8::from(*truth).to_string()),
        Value::Int(i64::MIN) => ("INTEGER", "LLONG_MIN".into()),
        Value::Int(number) => ("INTEGER", number.to_string()),
        Value::Float(_) => ("REAL", "0".into()),
        Value::Text(_) => ("TEXT", "0".into()),
    };
    format!(
        "{{TUNEFLEET_{kind}, {integer}, {:?}, {}}}",
        value.to_float().unwrap_or(0.0),
        quoted(&value.to_string())
    )
}

/// A string literal. A `?` is escaped too, since two of them can start a trigraph.
fn quoted(text: &str) -> String {
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", original_bytes(text).iter().map(escape).collect::<String>())
}
