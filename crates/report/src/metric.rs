//! Hardware counters in words and in JSON, alike for a node and for a job.

use serde_json::{Map, Value};
use sledger_model::{Bytes, Hardware, Metric};

use crate::human;

/// The fields of several objects in one. Anything else among them is left out.
pub fn object(parts: impl IntoIterator<Item = Value>) -> Value {
    let fields = |part| if let Value::Object(fields) = part { fields } else { Map::new() };
    Value::Object(parts.into_iter().flat_map(fields).collect())
}

pub fn json(hardware: Hardware, amount: impl Fn(Metric) -> Option<u64>) -> Value {
    let field = |&metric: &Metric| {
        let key = match metric {
            Metric::ReadBytes => "read_bytes",
            Metric::WrittenBytes => "written_bytes",
            Metric::ReadCalls => "read_calls",
            Metric::WriteCalls => "write_calls",
            Metric::MetadataOperations => "metadata_operations",
            Metric::Opens => "opens",
            Metric::ReceivedBytes => "received_bytes",
            Metric::SentBytes => "sent_bytes",
            Metric::Microjoules => return ("joules", amount(metric).map(|energy| energy as f64 / 1e6).into()),
        };
        (key, Value::from(amount(metric)))
    };
    hardware.metrics().iter().map(field).collect()
}

/// Only of those that people ask about.
pub fn phrases(hardware: Hardware, amount: impl Fn(Metric) -> Option<u64>) -> Vec<String> {
    let phrase = |&metric: &Metric| {
        let amount = amount(metric)?;
        let size = |verb| Some(format!("{} {verb}", human::bytes(Bytes(amount))));
        match metric {
            Metric::ReadBytes => size("read"),
            Metric::WrittenBytes => size("written"),
            Metric::ReceivedBytes => size("received"),
            Metric::SentBytes => size("sent"),
            Metric::MetadataOperations => Some(human::count(amount, "metadata operation")),
            Metric::Microjoules => Some(format!("{:.0} J", amount as f64 / 1e6)),
            Metric::ReadCalls | Metric::WriteCalls | Metric::Opens => None,
        }
    };
    hardware.metrics().iter().filter_map(phrase).collect()
}
