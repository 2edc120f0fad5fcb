//! A cluster's tree of accounts, and the users in them.

use foldhash::HashMap;
use sledger_model::{Fact, Payer, SiteRecord, Text};

const ROOT: &str = "root";

/// Deeper than any site nests its accounts. It also ends a loop in a damaged table.
const DEEPEST: usize = 100;

#[derive(Clone, Default)]
pub struct Association {
    pub id: Option<u32>,
    pub account: Text,
    /// Empty for the account itself.
    pub user: Text,
    pub partition: Text,
    pub parent_account: Text,
    pub default_qos: Option<u32>,
    pub deleted: bool,
}

/// Associations are known by their places in `all`.
#[derive(Default)]
pub struct Accounts {
    pub all: Vec<Association>,
    by_id: HashMap<u32, usize>,
    /// By account, user and partition.
    by_name: HashMap<[Text; 3], usize>,
}

impl Accounts {
    pub fn new(cluster: &Text, site: &[SiteRecord]) -> Self {
        let mut accounts = Self::default();
        for record in site.iter().filter(|record| record.cluster == *cluster) {
            if let Fact::Association { id, account, user, partition, parent_account, default_qos, .. } =
                record.fact.clone()
            {
                let deleted = record.deleted;
                accounts.add(Association {
                    id: Some(id),
                    account,
                    user,
                    partition,
                    parent_account,
                    default_qos,
                    deleted,
                });
            }
        }
        accounts
    }

    fn add(&mut self, association: Association) -> usize {
        let place = self.all.len();
        self.by_id.extend(association.id.map(|id| (id, place)));
        self.by_name.insert([&association.account, &association.user, &association.partition].map(Text::clone), place);
        self.all.push(association);
        place
    }

    pub fn by_id(&self, id: Option<u32>) -> Option<usize> {
        self.by_id.get(&id?).copied()
    }

    fn by_name(&self, account: &Text, user: &Text) -> Option<usize> {
        self.by_name.get(&[account.clone(), user.clone(), Text::default()]).copied()
    }

    fn find_or_add(&mut self, account: &Text, user: &Text, parent_account: &str) -> usize {
        self.by_name(account, user).unwrap_or_else(|| {
            let (account, user, parent_account) = (account.clone(), user.clone(), parent_account.into());
            self.add(Association { account, user, parent_account, ..Association::default() })
        })
    }

    /// Makes one up for a job that names none, with its account directly under the root if that is unknown too.
    pub fn of_payer(&mut self, payer: &Payer) -> usize {
        self.by_id(payer.association).unwrap_or_else(|| {
            let (nobody, account) = (Text::default(), payer.account.known().unwrap_or(ROOT).into());
            self.find_or_add(&ROOT.into(), &nobody, "");
            self.find_or_add(&account, &nobody, ROOT);
            self.find_or_add(&account, &crate::people::name_of(payer), "")
        })
    }

    /// The account that it is listed under.
    pub fn parent(&self, place: usize) -> Option<usize> {
        let Association { account, user, parent_account, .. } = &self.all[place];
        self.by_name(if user.is_empty() { parent_account } else { account }, &Text::default())
            .filter(|parent| *parent != place)
    }

    /// Itself, and all whose usage includes its own: a user's includes that in their partitions.
    pub fn upwards(&self, place: usize) -> impl Iterator<Item = usize> {
        let next = |place: &usize| {
            let Association { account, user, partition, .. } = &self.all[*place];
            partition.known().and_then(|_| self.by_name(account, user)).or_else(|| self.parent(*place))
        };
        std::iter::successors(Some(place), next).take(DEEPEST)
    }

    /// Slurm keeps associations in the order of this path: `/physics/astro/0-ada/`.
    pub fn lineage(&self, place: usize) -> String {
        let accounts = self.upwards(place).map(|place| &self.all[place]).filter(|each| each.user.is_empty());
        let mut names: Vec<_> =
            accounts.filter(|each| &*each.account != ROOT).map(|each| format!("{}/", each.account)).collect();
        names.reverse();
        let Association { user, partition, .. } = &self.all[place];
        names.extend(user.known().map(|user| format!("0-{user}/")));
        names.extend(partition.known().map(|partition| format!("{partition}/")));
        format!("/{}", names.concat())
    }

    /// Those wanted, each account before what is in it, and there users before accounts.
    pub fn in_tree_order(&self, cluster: &Text, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let wanted: Vec<bool> = (0..self.all.len()).map(is_wanted).collect();
        let mut places: Vec<_> = (0..self.all.len()).filter(|place| wanted[*place]).collect();
        let name = |each: &'_ Association| match (each.user.known(), each.parent_account.known()) {
            (Some(_), _) => (false, each.user.clone()),
            (None, Some(_)) => (true, each.account.clone()),
            (None, None) => (true, cluster.clone()),
        };
        places.sort_by(|one, other| {
            name(&self.all[*one])
                .cmp(&name(&self.all[*other]))
                .then_with(|| self.lineage(*one).cmp(&self.lineage(*other)))
        });
        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::default();
        for place in places.into_iter().rev() {
            children.entry(self.parent(place).filter(|parent| wanted[*parent])).or_default().push(place);
        }
        let (mut ordered, mut next) = (Vec::new(), children.remove(&None).unwrap_or_default());
        while let Some(place) = next.pop() {
            ordered.push(place);
            next.extend(children.remove(&Some(place)).unwrap_or_default());
        }
        ordered
    }
}
