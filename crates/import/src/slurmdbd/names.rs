//! What the ids in job and step rows stand for.

use std::collections::HashMap;
use std::sync::Arc;

use sledger_model::{Fact, Note, NoteValue, Record, Resource, Resources, SiteRecord, Text, Timestamp};

#[derive(Clone)]
struct Stretch {
    name: Text,
    start: Timestamp,
    end: Option<Timestamp>,
}

/// Cheap to copy.
#[derive(Clone, Default)]
pub struct Names(Arc<Known>);

#[derive(Clone, Default)]
struct Known {
    /// By the id as text, which is what rows call them until now.
    resources: HashMap<Text, Text>,
    qos: HashMap<u64, Text>,
    /// User and account, by cluster and id.
    associations: HashMap<(Text, u64), (Text, Text)>,
    reservations: HashMap<(Text, u64), Vec<Stretch>>,
}

impl Names {
    pub fn learn(&mut self, record: &SiteRecord) {
        let in_cluster = |id: &u32| (record.cluster.clone(), u64::from(*id));
        match &record.fact {
            Fact::Resource { id, name } => {
                drop(Arc::make_mut(&mut self.0).resources.insert(id.to_string().into(), name.clone()))
            }
            Fact::Qos { id, name, .. } => drop(Arc::make_mut(&mut self.0).qos.insert((*id).into(), name.clone())),
            Fact::Association { id, user, account, .. } => {
                drop(Arc::make_mut(&mut self.0).associations.insert(in_cluster(id), (user.clone(), account.clone())))
            }
            Fact::Reservation { id, name, start, end, .. } => {
                Arc::make_mut(&mut self.0).reservations.entry(in_cluster(id)).or_default().push(Stretch {
                    name: name.clone(),
                    start: *start,
                    end: *end,
                });
            }
            _ => {}
        }
    }

    /// A resource that no table names keeps its id.
    fn name_resource(&self, name: &mut Text) {
        if let Some(known) = self.0.resources.get(name) {
            name.clone_from(known);
        }
    }

    pub fn name_resources(&self, resources: &mut Resources) {
        resources.other.iter_mut().for_each(|(name, _)| self.name_resource(name));
        resources.other.sort();
    }

    pub fn complete(&self, record: &mut Record) {
        let Record { job, notes, steps, .. } = record;
        let in_cluster = |note| Some((job.cluster.clone(), notes.number(note)?));
        if let Some((user, account)) = in_cluster(Note::AssociationId).and_then(|key| self.0.associations.get(&key)) {
            job.user = user.clone();
            if job.account.is_empty() {
                job.account = account.clone();
            }
        }
        if let Some(qos) = notes.number(Note::QosId).and_then(|id| self.0.qos.get(&id)) {
            job.qos = qos.clone();
        }
        // Ids are reused, so the name is that of the stretch in force when the job began, or else of the next.
        let began = job.progress.start.unwrap_or(job.filed_at());
        let stretches =
            in_cluster(Note::ReservationId).and_then(|key| self.0.reservations.get(&key)).into_iter().flatten();
        let stretch =
            stretches.filter(|stretch| stretch.end.is_none_or(|end| end >= began)).min_by_key(|stretch| stretch.start);
        if let Some(stretch) = stretch.filter(|stretch| job.progress.start.is_none_or(|start| stretch.start <= start)) {
            notes.set_text(Note::Reservation, stretch.name.clone());
            if stretch.start == began {
                notes.set(Note::ReservationMissed, NoteValue::Number(1));
            }
        }
        self.name_resources(&mut job.requested);
        self.name_resources(&mut job.allocated);
        for step in steps {
            self.name_resources(&mut step.allocated);
            for spread in &mut step.statistics.0 {
                if let Resource::Other(name) = &mut spread.resource {
                    self.name_resource(name);
                }
            }
        }
    }
}
