//! What servers that share a ledger in PostgreSQL pass on, so that a caller may reach any of them.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use sledger_ledger::News;
use sledger_model::{NodeReport, NodeStatus, Seconds, Text};

use crate::{Server, lock, now};

/// With many nodes it is longer, so that it takes a tenth of one thread at most.
const BETWEEN_EXCHANGES: Duration = Duration::from_secs(1);

/// By then every other server has it.
const PASSED_ON_FOR: Seconds = Seconds(60);

/// What a node last said of itself and, unless it has not said, of what runs on it.
type Word = (NodeStatus, Option<Vec<NodeReport>>);

/// The nodes that last spoke to this server. Lock the fleet first.
#[derive(Default)]
pub struct OwnNodes(Mutex<HashMap<Text, Word>>);

impl OwnNodes {
    pub fn hear(&self, status: &NodeStatus, running: Option<&[NodeReport]>) {
        let mut own = lock(&self.0);
        let earlier = own.remove(&status.node).and_then(|(_, running)| running);
        own.insert(status.node.clone(), (status.clone(), running.map(<[_]>::to_vec).or(earlier)));
    }

    fn bulletin(&self) -> Vec<Word> {
        let mut own = lock(&self.0);
        own.retain(|_, (status, _)| now().since(status.heard) < PASSED_ON_FOR);
        own.values().cloned().collect()
    }
}

fn take_in(server: &Server, own: &OwnNodes, mut words: Vec<Word>) {
    words.sort_by_key(|(status, _)| status.heard);
    let (mut fleet, mut own) = (lock(&server.fleet), lock(&own.0));
    let heard: HashMap<_, _> = fleet.statuses().into_iter().map(|status| (status.node, status.heard)).collect();
    for (status, running) in words {
        // Times are whole seconds, so a later word may have the same.
        let known = heard.get(&status.node).copied();
        if Some(status.heard) > known || (Some(status.heard) == known && !own.contains_key(&status.node)) {
            own.remove(&status.node);
            fleet.hear(status, running);
        }
    }
}

/// It never returns. What fails is tried again.
pub fn exchange(server: &Server, own: &OwnNodes) {
    let mut id = [0; 8];
    aws_lc_rs::rand::fill(&mut id).expect("the kernel has randomness");
    let mut known_revocations = 0;
    loop {
        let (began, bulletin) = (Instant::now(), own.bulletin());
        if let Ok(Some(News { bulletins, revocations })) =
            server.readers.with(|ledger| ledger.exchange(i64::from_ne_bytes(id), &bulletin))
        {
            take_in(server, own, bulletins.into_iter().flatten().collect());
            if std::mem::replace(&mut known_revocations, revocations) != revocations {
                server.revocations.fetch_add(1, Ordering::SeqCst);
            }
        }
        std::thread::sleep((began.elapsed() * 9).clamp(BETWEEN_EXCHANGES, 10 * BETWEEN_EXCHANGES));
    }
}
