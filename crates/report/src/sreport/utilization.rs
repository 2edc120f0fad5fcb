//! `sreport cluster utilization`

use std::collections::BTreeMap;

use anyhow::Result;
use sledger_model::{Held, Sums, Text, Timestamp};
use sledger_slurm::version::Dialect;

use super::capacity::{Capacity, Shares};
use super::fields::Field;
use super::output::Cell;
use super::{History, Run};

struct Line<'a> {
    cluster: &'a Text,
    resource: &'a Text,
    shares: Shares,
    count: u64,
    joules: u64,
}

fn share(shares: Shares, field: Field) -> Option<u64> {
    Some(match field {
        Field::Allocated => shares.allocated,
        Field::Down => shares.down,
        Field::PlannedDown => shares.planned_down,
        Field::Idle => shares.idle,
        Field::Planned => shares.planned,
        Field::Over => shares.over,
        Field::Reported => shares.reported(),
        _ => return None,
    })
}

impl Run<'_> {
    pub(super) fn utilization(&self, history: &mut dyn History) -> Result<Vec<u8>> {
        // 24.11 has Planned twice by mistake, and scripts count on its columns.
        let third = if self.settings.dialect == Dialect::V2411 { "planned" } else { "plnddown" };
        let name = if self.settings.resources.is_some() { "tresname," } else { "" };
        let mut columns = self.columns(&format!("cluster,{name}allocated,down,{third},idle,reserved,reported"))?;
        let site = self.events_and_reservations(history)?;
        let mut totals = history.totals(self.window, Sums::Loads, self.horizon())?;
        let shows_count =
            self.settings.unit.has_percentage || columns.iter().any(|column| column.field == Field::Count);
        let mut lines = Vec::new();
        for cluster in self.clusters {
            let loads = totals.loads.remove(cluster).unwrap_or_default();
            let joules = loads.values().map(|load| load.held.get(Held::ENERGY)).fold(0, u64::saturating_add);
            let capacity = Capacity::new(self, cluster, &site, Some(loads), history)?;
            lines.extend(self.resources.iter().filter_map(|resource| {
                let count = if shows_count { self.usual_count(capacity.counts(resource)) } else { 0 };
                let shares = capacity.shares(resource)?;
                Some(Line { cluster, resource, shares, count, joules })
            }));
        }
        for column in &mut columns {
            let field = if column.field == Field::Energy { Field::Allocated } else { column.field };
            if share(Shares::default(), field).is_some() {
                column.width =
                    self.width_for(lines.iter().filter_map(|line| share(line.shares, field)).max().unwrap_or(0));
            }
        }
        let mut out = self.begin("Cluster Utilization", &self.usage_line(), &columns);
        for Line { cluster, resource, shares, count, joules } in lines {
            let unit = self.settings.unit;
            let possible = match &**resource {
                Held::ENERGY if count == 0 => shares.reported(),
                _ => self.counted().length().times(count).0,
            };
            self.write_row(&mut out, &columns, |field| match field {
                Field::Cluster => Cell::text(cluster),
                Field::Resource => Cell::text(resource),
                Field::Count => Cell::number(count),
                Field::Reported => unit.amount(shares.reported(), Some(possible)),
                Field::Energy if self.is_as_recorded() => self.energy(0, 0),
                Field::Energy => self.energy(joules, joules),
                _ => share(shares, field).map_or(Cell::BLANK, |part| unit.amount(part, Some(shares.reported()))),
            });
        }
        Ok(out)
    }

    /// The mean of the most that each month had, or each day or hour if the window is not made of months.
    fn usual_count(&self, hourly: impl Iterator<Item = (Timestamp, u64)>) -> u64 {
        let (window, clock) = (self.window, &self.settings.clock);
        let ends = [window.start, window.end].map(|time| clock.local(time));
        let by_day = ends.iter().all(|end| end.hour() == 0) && window.length().0 >= 86_400 && window.end <= clock.now;
        let by_month = by_day && ends.iter().all(|end| end.day() == 1);
        let mut most = BTreeMap::new();
        for (start, count) in hourly {
            let date = clock.local(start).date();
            let period = (if by_month { date.first_of_month() } else { date }, Some(start).filter(|_| !by_day));
            most.entry(period).and_modify(|most: &mut u64| *most = count.max(*most)).or_insert(count);
        }
        most.values().fold(0u64, |sum, count| sum.saturating_add(*count)) / most.len().max(1) as u64
    }
}
