//! Reading a price list, and what a job costs by it. docs/reports.md gives the format.

use anyhow::{Context, Result, bail, ensure};
use sledger_model::{Digest, Price, Rates, Text, Timestamp, Window};
use sledger_slurm::moment::Clock;
use sledger_slurm::state;
use toml::Value;

use crate::{Unanswerable, filter, jobs};

pub const MOST_PRICES: usize = 10_000;

#[derive(Default)]
pub struct PriceList {
    pub currency: String,
    pub prices: Vec<Price>,
}

fn plain(key: &str) -> String {
    key.to_lowercase().replace(['-', ' '], "_")
}

fn names(value: &Value) -> Result<Vec<Text>> {
    match value {
        Value::String(list) => Ok(list.split(',').map(|name| name.trim().into()).collect()),
        Value::Integer(name) => Ok(vec![name.to_string().into()]),
        Value::Array(all) if !all.is_empty() => Ok(all.iter().map(names).collect::<Result<Vec<_>>>()?.concat()),
        _ => bail!("it must be a name in quotes, or a list of them"),
    }
}

fn rate(value: &Value) -> Result<f64> {
    let rate = value
        .as_float()
        .or(value.as_integer().map(|whole| whole as f64))
        .or_else(|| value.as_str()?.trim().parse().ok());
    rate.filter(|rate| (0.0..1e12).contains(rate))
        .context("it must be a number such as 0.02, with a point, and not below 0")
}

fn time(value: &Value, clock: &Clock) -> Result<Timestamp> {
    let text = value.as_datetime().map(ToString::to_string).or(value.as_str().map(str::to_owned));
    filter::moment(&text.context("it must be a date such as 2026-07-01")?, clock)
}

fn price(entry: &Value, clock: &Clock) -> Result<Price> {
    let (mut price, mut has_rate) = (Price::default(), false);
    for (key, value) in entry.as_table().context("it must be a table")? {
        let mut set = || {
            has_rate |= plain(key).ends_with("_hour");
            match plain(key).as_str() {
                "cluster" => price.clusters = names(value)?,
                "account" => price.accounts = names(value)?,
                "partition" => price.partitions = names(value)?,
                "qos" => price.qos = names(value)?,
                "gpu_type" => price.gpu_types = names(value)?,
                "state" => {
                    price.states = names(value)?.iter().map(|name| state::parse(name)).collect::<Result<_, _>>()?
                }
                "since" => price.valid.start = time(value, clock)?,
                "until" => price.valid.end = time(value, clock)?,
                "cpu_hour" => price.rates.cpu = rate(value)?,
                "memory_gib_hour" => price.rates.memory_gib = rate(value)?,
                "gpu_hour" => price.rates.gpu = rate(value)?,
                "node_hour" => price.rates.node = rate(value)?,
                "billing_hour" => price.rates.billing = rate(value)?,
                _ => bail!(
                    "it is none of cluster, account, partition, qos, gpu_type, state, since, until, cpu_hour, \
                     memory_gib_hour, gpu_hour, node_hour and billing_hour"
                ),
            }
            Ok(())
        };
        set().with_context(|| key.clone())?;
    }
    ensure!(has_rate, "it has no rate: for jobs that are free, write cpu_hour = 0");
    ensure!(price.valid.start < price.valid.end, "since is not before until");
    Ok(price)
}

impl PriceList {
    pub fn parse(text: &str, clock: &Clock) -> Result<Self> {
        let mut list = Self::default();
        for (key, value) in text.parse::<toml::Table>().map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            anyhow::anyhow!("line {line} is not TOML: {}", error.message())
        })? {
            match (plain(&key).as_str(), value) {
                ("currency", Value::String(currency)) => list.currency = currency,
                ("price" | "prices", value) => {
                    // Two spellings would be two lists, in no order.
                    ensure!(list.prices.is_empty(), "[[price]] must be spelled the same way each time");
                    for (number, entry) in
                        (1..).zip(value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice))
                    {
                        list.prices.push(price(entry, clock).with_context(|| format!("price {number}"))?);
                    }
                }
                _ => bail!("{key} is neither currency = \"...\" nor under a [[price]] line"),
            }
        }
        ensure!(
            (1..=MOST_PRICES).contains(&list.prices.len()),
            "it must have from 1 to {MOST_PRICES} [[price]] tables"
        );
        Ok(list)
    }
}

/// In part of a run. As for sreport, a suspended job gives up its CPUs and keeps the rest.
pub struct Held {
    pub cpu_seconds: Option<f64>,
    pub byte_seconds: Option<f64>,
    pub gpu_seconds: Option<f64>,
    pub node_seconds: Option<f64>,
    pub billing_seconds: Option<f64>,
}

impl Held {
    #[inline]
    pub fn by(job: &Digest, running: Window, part: Window) -> Self {
        let (seconds, awake) = (part.length().0 as f64, (part.length() - job.pauses.within(running, part)).0 as f64);
        Self {
            cpu_seconds: job.cpus.map(|cpus| f64::from(cpus) * awake),
            byte_seconds: job.memory.map(|memory| memory.bytes().0 as f64 * seconds),
            gpu_seconds: job.gpus.map(|gpus| gpus as f64 * seconds),
            node_seconds: job.node_count.map(|nodes| f64::from(nodes) * seconds),
            billing_seconds: job.billing.map(|billing| billing as f64 * seconds),
        }
    }

    fn cost(&self, rates: Rates) -> Result<f64, Gap> {
        let parts = [
            (rates.cpu, self.cpu_seconds, "CPUs"),
            (rates.memory_gib / f64::from(1 << 30), self.byte_seconds, "memory"),
            (rates.gpu, self.gpu_seconds, "GPUs"),
            (rates.node, self.node_seconds, "nodes"),
            (rates.billing, self.billing_seconds, "billing"),
        ];
        let priced = parts.into_iter().filter(|(rate, ..)| *rate > 0.0);
        priced.map(|(rate, held, name)| Ok(rate * held.ok_or(Gap::Unrecorded(name))? / 3600.0)).sum()
    }
}

/// Why a job cannot be charged. A bill never leaves one out in silence.
#[derive(Clone, Copy, Debug)]
pub enum Gap {
    NoPrice(Timestamp),
    Unrecorded(&'static str),
}

/// `prices` are those that fit its payer. At each moment, the first that fits the run applies.
pub fn cost(prices: &[&Price], job: &Digest, running: Window, part: Window) -> Result<f64, Gap> {
    let (mut start, mut cost) = (part.start, 0.0);
    while start < part.end {
        let (mut end, mut rates) = (part.end, None);
        for price in prices
            .iter()
            .filter(|price| price.valid.end > start && price.fits_run(job.state, &job.particulars.gpu_type))
        {
            if price.valid.start <= start {
                (end, rates) = (end.min(price.valid.end), Some(price.rates));
                break;
            }
            end = end.min(price.valid.start);
        }
        cost += Held::by(job, running, Window { start, end }).cost(rates.ok_or(Gap::NoPrice(start))?)?;
        start = end;
    }
    Ok(cost)
}

pub fn refusal(job: &Digest, gap: Gap) -> Unanswerable {
    let (id, payer) = (jobs::id(job), &job.payer);
    Unanswerable(match gap {
        Gap::NoPrice(time) => format!(
            "no price fits job {id} (account {:?}, partition {:?}, QOS {:?}) at {}: end the list with one that has no conditions",
            &*payer.account,
            &*payer.partition,
            &*payer.qos,
            jiff::Timestamp::from_second(time.0).unwrap_or_default()
        ),
        Gap::Unrecorded(what) => {
            format!("job {id} has a price for {what}, but its record does not say how much it held")
        }
    })
}
