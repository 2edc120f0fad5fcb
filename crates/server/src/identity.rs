//! Who is calling: by peer credentials, munge, a token, or the word of a trusted proxy.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::{HeaderMap, HeaderValue, header};
use minicbor::{Decode, Encode};
use sledger_model::{Seconds, Text, Timestamp, User};
use sledger_protocol::{Role, munge};

use crate::limits::Seat;
use crate::refusal::{Refusal, Result};
use crate::{Server, blocking, lock, now};

/// A connection is taken for the same caller for this long.
const REMEMBERED_FOR: Seconds = Seconds(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Socket,
    Munge,
    Token,
    Proxy,
}

impl Proof {
    pub fn name(self) -> &'static str {
        ["peer credentials", "munge", "a token", "a proxy"][self as usize]
    }
}

#[derive(Clone)]
pub struct Identity {
    pub user: User,
    pub proof: Proof,
    /// Slurm's records or the settings may raise it.
    pub role: Role,
    until: Timestamp,
    /// Held from before a request is read until its answer has been worked out.
    pub seats: Option<Arc<[Seat; 2]>>,
}

impl Identity {
    pub fn name(&self) -> Text {
        self.user.name.clone().unwrap_or_else(|| format!("uid {}", self.user.uid.unwrap_or_default()).into())
    }

    /// Root, as in Slurm, and whoever could write to the ledger's file anyway. No title in Slurm is enough.
    pub fn may_send_measurements(&self) -> bool {
        self.role == Role::Agent || (self.role == Role::Administrator && self.proof != Proof::Token)
    }

    fn of_uid(uid: u32, proof: Proof) -> Self {
        let name = uzers::get_user_by_uid(uid).map(|user| user.name().to_string_lossy().into());
        let is_master = uid == 0 || (proof == Proof::Socket && uid == rustix::process::geteuid().as_raw());
        let role = if is_master { Role::Administrator } else { Role::User };
        Self { user: User { name, uid: Some(uid) }, proof, role, until: now() + REMEMBERED_FOR, seats: None }
    }

    fn of_name(name: &str, proof: Proof, role: Role, until: Timestamp) -> Self {
        let uid = uzers::get_user_by_name(name).map(|user| user.uid());
        Self {
            user: User { name: Some(name.into()), uid },
            proof,
            role,
            until: until.min(now() + REMEMBERED_FOR),
            seats: None,
        }
    }
}

/// What a token stands for.
#[derive(Encode, Decode)]
#[rustfmt::skip]
pub struct Grant {
    #[n(0)] pub user: Text,
    #[n(1)] pub role: Role,
    #[n(2)] pub until: Timestamp,
}

pub fn new_token() -> String {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret).expect("the kernel has randomness");
    format!("sledger_{}", data_encoding::HEXLOWER.encode(&secret))
}

pub fn digest_of(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}

/// The other end of one connection.
pub struct Peer {
    /// Its address or uid, for limits.
    pub source: String,
    uid: Option<u32>,
    /// The credential that it last showed, how often tokens had been revoked by then, and whom it proved.
    known: Mutex<Option<(Option<HeaderValue>, u64, Identity)>>,
}

impl Peer {
    pub fn new(source: String, uid: Option<u32>) -> Self {
        Self { source, uid, known: Mutex::default() }
    }
}

fn verify(server: &Server, credential: Option<&HeaderValue>, uid: Option<u32>) -> Result<Identity> {
    let Some(credential) = credential else {
        let unknown = || Refusal::unknown_caller("say who you are, with a token or a munge credential");
        return uid.map(|uid| Identity::of_uid(uid, Proof::Socket)).ok_or_else(unknown);
    };
    let (scheme, secret) = credential.to_str().unwrap_or_default().split_once(' ').unwrap_or_default();
    if scheme.eq_ignore_ascii_case("munge") {
        return Ok(Identity::of_uid(munge::decode(secret.trim()).map_err(Refusal::unknown_caller)?, Proof::Munge));
    }
    if !scheme.eq_ignore_ascii_case("bearer") {
        return Err(Refusal::unknown_caller("the Authorization header must start with Bearer or Munge"));
    }
    match server.readers.with(|ledger| ledger.token::<Grant>(&digest_of(secret.trim())))? {
        Some(grant) if grant.until > now() => Ok(Identity::of_name(&grant.user, Proof::Token, grant.role, grant.until)),
        Some(_) => Err(Refusal::unknown_caller("the token has expired")),
        None => Err(Refusal::unknown_caller("the token is not one of this server's, or has been revoked")),
    }
}

pub async fn identify(server: &Arc<Server>, peer: &Peer, headers: &HeaderMap) -> Result<Identity> {
    let (credential, revocations) =
        (headers.get(header::AUTHORIZATION).cloned(), server.revocations.load(Ordering::SeqCst));
    let remembered = lock(&peer.known)
        .clone()
        .filter(|(shown, then, known)| (shown, *then) == (&credential, revocations) && known.until > now());
    let caller = match remembered {
        Some((.., known)) => known,
        None => {
            let (server, shown, uid) = (Arc::clone(server), credential.clone(), peer.uid);
            let caller = blocking(move || verify(&server, shown.as_ref(), uid)).await?;
            *lock(&peer.known) = Some((credential, revocations, caller.clone()));
            caller
        }
    };
    let (proxy, header) = (server.settings.proxy_user.as_deref(), &server.settings.proxy_header);
    if proxy.is_none() || proxy != caller.user.name.as_deref() {
        return Ok(caller);
    }
    // A proxy that adds to the header in place of replacing it would let its clients choose who they are.
    let names: Vec<_> =
        headers.get_all(header).iter().map(|name| str::from_utf8(name.as_bytes()).unwrap_or_default()).collect();
    match names[..] {
        [name] if !name.is_empty() && !name.contains(',') => {
            let name = name.to_owned();
            blocking(move || Ok(Identity::of_name(&name, Proof::Proxy, Role::User, Timestamp::MAX))).await
        }
        _ => Err(Refusal::unknown_caller(format_args!("the proxy must name one user in {header}"))),
    }
}
