//! A page's address, which holds all that decides what it shows.

use std::fmt;

use sledger_model::Digest;
use sledger_report::filter::Filter;
use sledger_report::jobs;

pub const FILTERS: [&str; 10] =
    ["user", "account", "partition", "qos", "state", "name", "node", "cluster", "since", "until"];

#[derive(Clone, Debug)]
pub struct Address {
    pub page: &'static str,
    values: Vec<(String, String)>,
}

impl Address {
    /// A field that was left empty sets nothing.
    pub fn new(page: &'static str, query: &str) -> Self {
        let values = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self { page, values: values.filter(|(_, value)| !value.trim().is_empty()).collect() }
    }

    pub(crate) fn of(page: &'static str) -> Self {
        Self::new(page, "")
    }

    /// Of that very run, unless the id is that of tasks yet to start.
    pub(crate) fn of_job(job: &Digest) -> Self {
        let id = jobs::id(job);
        let id = id.split_once("_[").map_or(&*id, |(array, _)| array);
        Self::of("job").with("id", id).with("cluster", &job.payer.cluster).with("run", job.filed.0)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.values.iter().find(|(known, _)| known == key).map(|(_, value)| &**value)
    }

    /// An empty value takes the key out.
    #[must_use]
    pub(crate) fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.values.retain(|(known, _)| known != key);
        self.values.extend(Some((key.to_owned(), value.to_string())).filter(|(_, value)| !value.is_empty()));
        self
    }

    /// Another page, with only these of its values.
    pub(crate) fn to(&self, page: &'static str, keys: &[&str]) -> Self {
        Self { page, values: self.values.iter().filter(|(key, _)| keys.contains(&&**key)).cloned().collect() }
    }

    /// Another page on the same stretch of time.
    pub(crate) fn beside(&self, page: &'static str) -> Self {
        self.to(page, &["since", "until"])
    }

    pub(crate) fn filter(&self) -> Filter {
        let one = |key| self.get(key).map(str::to_owned);
        let [user, account, partition, qos, state, name, cluster] =
            ["user", "account", "partition", "qos", "state", "name", "cluster"].map(|key| Vec::from_iter(one(key)));
        let [node, since, until] = ["node", "since", "until"].map(one);
        Filter { user, me: false, account, partition, qos, state, name, node, cluster, since, until }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.values).finish();
        write!(formatter, "./{}{}{query}", self.page, if query.is_empty() { "" } else { "?" })
    }
}
