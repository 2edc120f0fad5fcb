//! Users and groups as this machine knows them. Each is looked up once, since a lookup may cross the network.

use std::borrow::Cow;

use sledger_model::{Note, Payer, Record, Text, User};
use uzers::os::unix::UserExt;
use uzers::{Groups, Users, UsersCache};

thread_local!(static KNOWN: UsersCache = UsersCache::new());

pub fn user_name(uid: u32) -> Option<Text> {
    KNOWN.with(|known| known.get_user_by_uid(uid)).map(|user| user.name().to_string_lossy().into())
}

pub fn group_name(gid: u32) -> Option<Text> {
    KNOWN.with(|known| known.get_group_by_gid(gid)).map(|group| group.name().to_string_lossy().into())
}

pub fn uid(name: &str) -> Option<u32> {
    KNOWN.with(|known| known.get_user_by_name(name)).map(|user| user.uid())
}

pub fn gid(name: &str) -> Option<u32> {
    KNOWN.with(|known| known.get_group_by_name(name)).map(|group| group.gid())
}

/// The first part of the user's GECOS field.
pub fn full_name(name: &str) -> Option<Text> {
    let user = KNOWN.with(|known| known.get_user_by_name(name))?;
    user.gecos().to_string_lossy().split(',').find(|part| !part.is_empty()).map(Text::from)
}

/// A name or a uid, as an option gives it. A history may have names that this machine has never heard of.
pub fn user(typed: &str) -> User {
    match typed.parse() {
        Ok(uid) => User { name: None, uid: Some(uid) },
        Err(_) => User { name: Some(typed.into()), uid: uzers::get_user_by_name(typed).map(|user| user.uid()) },
    }
}

pub fn this_user() -> User {
    let uid = uzers::get_current_uid();
    User { name: user_name(uid), uid: Some(uid) }
}

/// Empty if the record has neither a name nor a uid.
pub fn name_if_known(payer: &Payer) -> Cow<'_, str> {
    let by_uid = |uid| user_name(uid).map_or(uid.to_string(), |name| name.to_string()).into();
    payer.uid.filter(|_| payer.user.is_empty()).map_or((*payer.user).into(), by_uid)
}

pub fn name_of(payer: &Payer) -> Text {
    Some(name_if_known(payer)).filter(|name| !name.is_empty()).map_or("unknown".into(), Text::from)
}

pub fn group_of(record: &Record) -> Option<Text> {
    record.notes.text(Note::Group).map(Text::from).or_else(|| group_name(record.job.gid?))
}
