//! `sreport reservation utilization`

use anyhow::Result;
use sledger_model::{Fact, Held, Query, Record, SiteRecord, Tenure, Window, is_named};
use sledger_slurm::{codes, tres};

use super::fields::Field;
use super::output::Cell;
use super::{History, Run};

impl Run<'_> {
    pub(super) fn reservations(&self, history: &mut dyn History) -> Result<Vec<u8>> {
        let columns = self.columns("cluster,name,start,end,tresname,allocated,idle")?;
        let mut out = self.begin("Reservation Utilization", &self.usage_line(), &columns);
        let (request, unit) = (self.request, self.settings.unit);
        let mut site = history.site("reservation", Some(self.window))?;
        site.sort_by_cached_key(|record| match &record.fact {
            Fact::Reservation { start, name, .. } => Some((record.cluster.clone(), *start, name.to_lowercase())),
            _ => None,
        });
        let order = tres::Ids::new(&history.site("resource", None)?);
        for SiteRecord { cluster, fact, .. } in &site {
            let Fact::Reservation { id, name, start, end: Some(end), nodes, resources, associations, flags } = fact
            else {
                continue;
            };
            let is_wanted = self.clusters.contains(cluster)
                && start < end
                && is_named(&request.filter.names, name)
                && (request.filter.reservations.is_empty() || request.filter.reservations.contains(id))
                && (request.reservation_flags == 0 || flags & request.reservation_flags != 0)
                && request.filter.is_on_hosts(nodes);
            if !is_wanted {
                continue;
            }
            let window = Window { start: *start, end: *end };
            // Slurm forgets a job's earlier runs here.
            let query =
                Query { reservations: vec![*id], every_run: !self.is_as_recorded(), ..self.jobs_in(cluster, window) };
            let mut used = Held::default();
            history.each_job(&query, &mut |Record { job, .. }| {
                let running = Tenure::new(&job, self.settings.clock.now).running();
                used.add(&Held::of(&job.allocated, running.within(window).length()));
            })?;
            let mut counts: Vec<_> =
                tres::counts(resources).filter(|(name, _)| self.resources.contains(&(*name).into())).collect();
            counts.sort_by_key(|(name, _)| order.id(name));
            for (resource, count) in counts {
                let (whole, used) = (window.length().times(count).0, used.get(resource));
                self.write_row(&mut out, &columns, |field| match field {
                    Field::Cluster => Cell::text(cluster),
                    Field::Name => Cell::text(name),
                    Field::Id => Cell::number((*id).into()),
                    Field::Start => self.time(*start),
                    Field::End => self.time(*end),
                    Field::Nodes => Cell::text(nodes),
                    Field::Associations => Cell::text(associations),
                    Field::Flags => Cell::text(codes::reservation_flags(*flags)),
                    Field::Resource => Cell::text(resource),
                    Field::Count => Cell::number(count),
                    Field::Allocated => unit.amount(used, Some(whole)),
                    Field::Idle => unit.amount(whole.saturating_sub(used), Some(whole)),
                    Field::TotalTime => Cell::duration(window.length().0),
                    Field::ResourceTime => Cell::duration(whole),
                    _ => Cell::BLANK,
                });
            }
        }
        Ok(out)
    }
}
