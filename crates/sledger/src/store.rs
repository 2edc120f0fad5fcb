//! A ledger in a file or behind a server. Commands cannot tell which.

use anyhow::{Context, Result};
use minicbor::Decode;
use sledger_agent::run::CLUSTER as OWN_CLUSTER;
use sledger_agent::say;
use sledger_ledger::{Batch, Ledger, Page, Receiver, Tally};
use sledger_model::{
    Breakdown, Found, Horizon, Line, NodeReport, NodeStatus, Query, Record, Rejected, Search, SiteRecord, Sums, Totals,
    Window, is_named,
};
use sledger_protocol::{Client, Question, route};
use sledger_report::History;
use sledger_report::usage::Tabulation;

pub enum Store {
    File(Ledger),
    Served(Box<Served>),
}

pub struct Served {
    client: Client,
    /// The user's own ledger, for the jobs of `run`: a server takes measurements only from agents.
    own: Option<Ledger>,
    has_warned: bool,
}

type Pages<'a> = Box<dyn Iterator<Item = Result<Page<'a>>> + Send + 'a>;

impl Served {
    fn pass_on_warning(&mut self) {
        if let Some(warning) = self.client.warning.as_ref().filter(|_| !self.has_warned) {
            say(sledger_report::printable(warning));
            self.has_warned = true;
        }
    }

    fn ask<A: for<'a> Decode<'a, ()>>(&mut self, question: Question) -> Result<A> {
        let answer = self.client.post(route::QUESTIONS, &question)?;
        self.pass_on_warning();
        Ok(answer)
    }

    /// What to ask the server, and what to ask the user's own ledger.
    fn split(&self, query: &Query) -> (Query, Option<Query>) {
        let has_own = self.own.is_some() && is_named(&query.clusters, OWN_CLUSTER);
        let of_run = || Query { self_reported: Some(true), clusters: vec![OWN_CLUSTER.into()], ..query.clone() };
        (Query { self_reported: has_own.then_some(false), ..query.clone() }, has_own.then(of_run))
    }

    fn pages<'a>(&'a mut self, query: &'a Query) -> Result<Pages<'a>> {
        let (of_server, of_own) = self.split(query);
        let sent = self.client.pages(&of_server)?;
        self.pass_on_warning();
        let mut own = Vec::new();
        if let Some((ledger, of_own)) = self.own.as_mut().zip(of_own) {
            ledger.pages(&of_own).try_for_each(|page| page?.write(own.push_mut(Vec::new()), |_| Vec::new()))?;
        }
        Ok(Box::new(sent.chain(own.into_iter().map(Ok)).map(|bytes| Ok(Page::read(query, bytes?)?))))
    }

    fn search(&mut self, search: &Search, each: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
        let ((of_server, of_own), mut receiver) = (self.split(&search.query), Receiver::default());
        let mut parcels = self.client.digests(&Search { query: of_server, ..*search })?;
        self.pass_on_warning();
        parcels.try_for_each(|parcel| receiver.read(&parcel?, &mut *each))?;
        let Some((ledger, query)) = self.own.as_mut().zip(of_own) else { return Ok(()) };
        ledger.search(&Search { query, ..*search }, &|_| Vec::new(), each)
    }

    fn latest(&mut self, query: &Query) -> Result<Option<Record>> {
        let (of_server, of_own) = self.split(query);
        let sent: Option<(Vec<NodeReport>, Record)> = self.ask(Question::Latest(Box::new(of_server)))?;
        let own = self.own.as_mut().zip(of_own).map(|(ledger, of_own)| ledger.latest(&of_own)).transpose()?.flatten();
        Ok(sent
            .map(|(reports, record)| Record { reports, ..record })
            .into_iter()
            .chain(own)
            .max_by_key(|record| record.job.filed_at()))
    }

    fn totals(&mut self, window: Window, sums: Sums, horizon: Horizon) -> Result<Totals> {
        let mut totals: Totals = self.ask(Question::Totals { window, sums, horizon })?;
        if let Some(ledger) = &mut self.own {
            let mut own = totals_of(ledger, window, sums, horizon)?;
            totals.payers.retain(|(payer, _)| &*payer.cluster != OWN_CLUSTER);
            totals.payers.extend(own.payers.into_iter().filter(|(payer, _)| &*payer.cluster == OWN_CLUSTER));
            totals.loads.extend(own.loads.remove_entry(OWN_CLUSTER));
        }
        Ok(totals)
    }
}

fn totals_of(ledger: &mut Ledger, window: Window, sums: Sums, horizon: Horizon) -> Result<Totals> {
    Ok(ledger.totals(window, sums, |job| sledger_slurm::counted_until(job, horizon))?)
}

impl Store {
    pub fn served(client: Client, own: Option<Ledger>) -> Self {
        Self::Served(Box::new(Served { client, own, has_warned: false }))
    }

    /// For messages.
    pub fn name(&self) -> String {
        match self {
            Self::File(ledger) => ledger.path().display().to_string(),
            Self::Served(served) => format!("what you may see at {}", served.client.address()),
        }
    }

    fn either<A: for<'a> Decode<'a, ()>>(
        &mut self,
        question: Question,
        of_file: impl FnOnce(&mut Ledger) -> sledger_ledger::Result<A>,
    ) -> Result<A> {
        match self {
            Self::File(ledger) => Ok(of_file(ledger)?),
            Self::Served(served) => served.ask(question),
        }
    }

    pub fn pages<'a>(&'a mut self, query: &'a Query) -> Pages<'a> {
        match self {
            Self::File(ledger) => Box::new(ledger.pages(query).map(|page| page.context("cannot read the ledger"))),
            Self::Served(served) => served.pages(query).unwrap_or_else(|error| Box::new([Err(error)].into_iter())),
        }
    }

    pub fn jobs<'a>(&'a mut self, query: &'a Query) -> impl Iterator<Item = Result<Record>> {
        Page::records(self.pages(query))
    }

    pub fn latest(&mut self, query: &Query) -> Result<Option<Record>> {
        match self {
            Self::File(ledger) => Ok(ledger.latest(query)?),
            Self::Served(served) => served.latest(query),
        }
    }

    pub fn site_records(&mut self, kind: &str) -> Result<Vec<SiteRecord>> {
        self.site(kind, None)
    }

    pub fn scripts(&mut self, query: &Query) -> Result<Vec<SiteRecord>> {
        self.either(Question::Scripts(Box::new(query.clone())), |ledger| ledger.scripts(query))
    }

    pub fn rejected(&mut self, most: u32) -> Result<(u32, Vec<Rejected>)> {
        self.either(Question::Rejected { most }, |ledger| ledger.rejected(most))
    }

    pub fn knows_user(&mut self, name: &str) -> Result<bool> {
        self.either(Question::KnowsUser(name.to_owned()), |ledger| ledger.knows_user(name))
    }

    pub fn rebuild_rollups(&mut self) -> Result<(u32, u32)> {
        self.either(Question::RebuildRollups, Ledger::rebuild_rollups)
    }

    pub fn nodes(&mut self) -> Result<Vec<NodeStatus>> {
        self.either(Question::Nodes, Ledger::agents)
    }

    pub fn store(&mut self, batch: &mut Batch) -> Result<Tally> {
        match self {
            Self::File(ledger) => Ok(ledger.store(batch)?),
            Self::Served(_) if batch.is_empty() => Ok(Tally::default()),
            Self::Served(served) => Ok(served.client.post_bytes(route::BATCHES, &batch.to_bytes())?),
        }
    }
}

fn usage_of(ledger: &mut Ledger, breakdown: &Breakdown) -> Result<Vec<Vec<Line>>> {
    let empty = Tabulation::new(breakdown)?;
    Tabulation::finish(&ledger.sum(&empty.search(), &|_| Vec::new(), &empty, Tabulation::add)?)
}

impl History for Store {
    fn site(&mut self, kind: &str, window: Option<Window>) -> Result<Vec<SiteRecord>> {
        self.either(Question::Site { kind: kind.to_owned(), window }, |ledger| match window {
            Some(window) => ledger.site_records_in(kind, window),
            None => ledger.site_records(kind),
        })
    }

    fn totals(&mut self, window: Window, sums: Sums, horizon: Horizon) -> Result<Totals> {
        match self {
            Self::File(ledger) => totals_of(ledger, window, sums, horizon),
            Self::Served(served) => served.totals(window, sums, horizon),
        }
    }

    fn try_each_job(&mut self, query: &Query, each: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        self.pages(query).try_for_each(|page| page?.each(&mut *each))
    }

    fn search(&mut self, search: &Search, each: &mut dyn FnMut(Found) -> Result<()>) -> Result<()> {
        match self {
            Self::File(ledger) => ledger.search(search, &|_| Vec::new(), each),
            Self::Served(served) => served.search(search, each),
        }
    }

    /// Percentiles of two ledgers cannot be added up, so a user's own answers only if its cluster alone is named.
    fn usage(&mut self, breakdown: &Breakdown) -> Result<Vec<Vec<Line>>> {
        let is_own = matches!(&breakdown.query.clusters[..], [only] if only.eq_ignore_ascii_case(OWN_CLUSTER));
        match self {
            Self::File(ledger) => usage_of(ledger, breakdown),
            Self::Served(served) => match served.own.as_mut().filter(|_| is_own) {
                Some(ledger) => usage_of(ledger, breakdown),
                None => served.ask(Question::Usage(Box::new(breakdown.clone()))),
            },
        }
    }
}
