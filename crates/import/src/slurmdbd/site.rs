//! Rows of the tables that describe a site: its people, accounts, reservations and nodes.

use sledger_model::{Fact, Privilege, Resources, SiteRecord, Suspension, Text};

use super::row::{Cells, Parsed, columns};

columns!(Columns:
    mod_time deleted id name description organization admin_level acct user partition parent_acct is_def def_qos_id id_assoc
    id_wckey wckey_name id_resv resv_name time_start time_end nodelist assoclist flags tres cpus cpu_count
    node_name cluster_nodes state reason hash_inx batch_script job_db_inx
);

#[derive(Clone, Copy)]
pub enum Kind {
    Account,
    User,
    Coordinator,
    Qos,
    Resource,
    Association,
    Wckey,
    Reservation,
    Event,
    Script,
}

pub struct SiteTable {
    kind: Kind,
    columns: Columns,
    /// `type` is a keyword, so the macro cannot name it.
    resource_type: super::row::Column,
}

impl SiteTable {
    pub fn new(kind: Kind, names: &[String]) -> Self {
        Self { kind, columns: Columns::new(names), resource_type: super::row::Column::find("type", names) }
    }

    pub fn read(&self, row: &Cells, cluster: &Text) -> Parsed<SiteRecord> {
        let columns = &self.columns;
        // Events and reservations have no `mod_time`, but an ended one is later than an open one.
        let revision = row.number(columns.mod_time.or(columns.time_end))?.unwrap_or_default();
        let deleted = row.nonzero(columns.deleted)?.is_some();
        Ok(SiteRecord { cluster: cluster.clone(), revision, deleted, fact: self.fact(row)? })
    }

    fn fact(&self, row: &Cells) -> Parsed<Fact> {
        let columns = &self.columns;
        let (name, description) = (row.text(columns.name), row.text(columns.description));
        let (account, user) = (row.text(columns.acct), row.text(columns.user));
        let (start, end) = (row.time(columns.time_start)?.unwrap_or_default(), row.time(columns.time_end)?);
        let resources = match row.small(columns.cpus.or(columns.cpu_count))? {
            Some(cpus) => Resources { cpus: Some(cpus), ..Resources::default() },
            None => row.resources(columns.tres)?,
        };
        Ok(match self.kind {
            Kind::Account => Fact::Account { name, description, organization: row.text(columns.organization) },
            Kind::User => {
                let privilege = match row.number(columns.admin_level)? {
                    Some(2) => Privilege::Operator,
                    Some(3) => Privilege::Administrator,
                    _ => Privilege::None,
                };
                Fact::User { name, privilege }
            }
            Kind::Coordinator => Fact::Coordinator { account, user },
            Kind::Qos => Fact::Qos { id: row.required(columns.id)?, name, description },
            Kind::Resource => {
                let kind = row.text(self.resource_type);
                let name = if name.is_empty() { kind } else { format!("{kind}/{name}").into() };
                Fact::Resource { id: row.required(columns.id)?, name }
            }
            Kind::Association => Fact::Association {
                id: row.required(columns.id_assoc)?,
                account,
                user,
                partition: row.text(columns.partition),
                parent_account: row.text(columns.parent_acct),
                is_default: row.nonzero(columns.is_def)?.is_some(),
                default_qos: row.nonzero(columns.def_qos_id)?,
            },
            Kind::Wckey => {
                Fact::Wckey { id: row.required(columns.id_wckey)?, name: row.text(columns.wckey_name), user }
            }
            Kind::Reservation => Fact::Reservation {
                id: row.required(columns.id_resv)?,
                name: row.text(columns.resv_name),
                start,
                end,
                nodes: row.text(columns.nodelist),
                resources,
                associations: row.text(columns.assoclist),
                flags: row.required(columns.flags)?,
            },
            Kind::Event => Fact::Event {
                node: row.text(columns.node_name),
                start,
                end,
                resources,
                state: row.required(columns.state)?,
                reason: row.text(columns.reason),
                cluster_nodes: row.text(columns.cluster_nodes),
            },
            Kind::Script => Fact::Script { id: row.required(columns.hash_inx)?, text: row.text(columns.batch_script) },
        })
    }
}

impl Columns {
    /// A row of `<cluster>_suspend_table`, with its job's key.
    pub fn suspension(&self, row: &Cells) -> Parsed<(u64, Suspension)> {
        let suspension =
            Suspension { start: row.time(self.time_start)?.unwrap_or_default(), end: row.time(self.time_end)? };
        Ok((row.required(self.job_db_inx)?, suspension))
    }
}
