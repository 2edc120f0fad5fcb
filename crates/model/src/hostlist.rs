//! Host lists such as `n[01-04,7],gpu1`, read without expanding them. On such short text, a pattern that is an array
//! is quicker than one that is a `char`.

use std::collections::HashSet;
use std::ops::ControlFlow;

use crate::{Text, digits};

/// The comma-separated items, leaving brackets whole.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    list.split(move |character| {
        inside = character == '[' || (inside && character != ']');
        character == ',' && !inside
    })
    .filter(|item| !item.is_empty())
}

/// The first number, the count and the width in digits of each range between a pair of brackets.
fn ranges(inside: &str) -> impl Iterator<Item = Option<(u64, u64, usize)>> {
    inside.split([',']).map(|range| {
        let (low, high) = range.split_once(['-']).unwrap_or((range, range));
        let first: u64 = digits(low)?;
        Some((first, digits::<u64>(high)?.checked_sub(first)?.checked_add(1)?, low.len()))
    })
}

fn range_size(inside: &str) -> Option<u64> {
    ranges(inside).try_fold(0u64, |sum, range| sum.checked_add(range?.1))
}

/// Each stretch of plain text, with the bracket that follows it.
fn pieces(item: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    item.split([']']).map(|piece| piece.split_once(['[']).map_or((piece, None), |(text, inside)| (text, Some(inside))))
}

fn item_size(item: &str) -> Option<u64> {
    pieces(item)
        .filter_map(|(_, inside)| inside)
        .try_fold(1u64, |product, inside| product.checked_mul(range_size(inside)?))
}

/// As most lists are.
pub fn is_one_host(list: &str) -> bool {
    !list.is_empty() && list.bytes().all(|byte| !matches!(byte, b'[' | b']' | b','))
}

/// None if the list is malformed.
pub fn count(list: &str) -> Option<u64> {
    items(list).try_fold(0u64, |sum, item| sum.checked_add(item_size(item)?))
}

fn write_padded(out: &mut String, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let number = buffer.format(number);
    out.extend(std::iter::repeat_n('0', width.saturating_sub(number.len())));
    out.push_str(number);
}

/// Calls `each` with every host in turn. A list that is malformed, or longer than [`MOST_HOSTS`], has none.
pub fn try_each(list: &str, mut each: impl FnMut(&str) -> ControlFlow<()>) -> ControlFlow<()> {
    if count(list).is_none_or(|count| count > MOST_HOSTS) {
        return ControlFlow::Continue(());
    }
    let mut host = String::new();
    items(list).try_for_each(|item| {
        (0..item_size(item).unwrap_or(0)).try_for_each(|index| {
            host.clear();
            write_nth(&mut host, item, index);
            each(&host)
        })
    })
}

/// Far more than any cluster has.
pub const MOST_HOSTS: u64 = 1 << 20;

#[derive(Clone, Debug, Default, minicbor::Encode, minicbor::Decode)]
#[cbor(transparent)]
pub struct Hosts(#[n(0)] HashSet<Text>);

impl Hosts {
    /// None if the list names no host, is malformed, or is longer than [`MOST_HOSTS`].
    pub fn parse(list: &str) -> Option<Self> {
        let mut hosts = HashSet::new();
        let _ = try_each(list, |host| {
            hosts.insert(host.into());
            ControlFlow::Continue(())
        });
        (!hosts.is_empty()).then_some(Self(hosts))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Text> {
        self.0.iter()
    }

    /// Whether any of them is in `list`.
    pub fn meets(&self, list: &str) -> bool {
        if is_one_host(list) {
            return self.0.contains(list);
        }
        if count(list) > Some(self.0.len() as u64) {
            return self.iter().any(|host| position(list, host).is_some());
        }
        try_each(list, |host| if self.0.contains(host) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            .is_break()
    }
}

/// Writes the host at `index`, counting from 0. None if there is none.
pub fn write_nth(out: &mut String, list: &str, mut index: u64) -> Option<()> {
    if is_one_host(list) {
        return (index == 0).then(|| out.push_str(list));
    }
    for item in items(list) {
        let mut size = item_size(item)?;
        if index >= size {
            index -= size;
            continue;
        }
        for (text, inside) in pieces(item) {
            out.push_str(text);
            let Some(inside) = inside else { continue };
            // The last bracket counts fastest.
            size /= range_size(inside)?;
            let mut place = index / size;
            index %= size;
            for (first, count, width) in ranges(inside).flatten() {
                if place < count {
                    write_padded(out, first + place, width);
                    break;
                }
                place -= count;
            }
        }
        return Some(());
    }
    None
}

/// Where `host` is in the list, counting from 0.
pub fn position(list: &str, host: &str) -> Option<u64> {
    let within = |item| {
        let (mut rest, mut index) = (host, 0u64);
        for (text, inside) in pieces(item) {
            rest = rest.strip_prefix(text)?;
            let Some(inside) = inside else { continue };
            let written;
            (written, rest) =
                rest.split_at(rest.find(|character: char| !character.is_ascii_digit()).unwrap_or(rest.len()));
            let number: u64 = digits(written)?;
            let mut before = 0;
            let place = ranges(inside).flatten().find_map(|(first, count, width)| {
                let is_padded_alike = written.len() == width || (written.len() > width && !written.starts_with('0'));
                let place = number
                    .checked_sub(first)
                    .filter(|place| *place < count && is_padded_alike)
                    .map(|place| before + place);
                before += count;
                place
            });
            index = index * range_size(inside)? + place?;
        }
        rest.is_empty().then_some(index)
    };
    count(list)?;
    let mut before = 0;
    items(list).find_map(|item| {
        let found = within(item).map(|index| before + index);
        before += item_size(item)?;
        found
    })
}

/// The list of these hosts, in their order, with neighbours that differ only in a last number in one bracket.
pub fn compress<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let hosts: Vec<_> = hosts.into_iter().collect();
    // What comes before the number, the number as it is written, and its value.
    let split = |host: &'a str| {
        let (stem, written) = host.split_at(host.trim_end_matches(|last: char| last.is_ascii_digit()).len());
        digits::<u32>(written).map(|number| (stem, written, u64::from(number)))
    };
    let item = |alike: &[&'a str]| {
        let numbered: Vec<_> = alike.iter().copied().filter_map(split).collect();
        let runs = numbered.chunk_by(|one, next| one.1.len() == next.1.len() && one.2 + 1 == next.2);
        let ranges: Vec<_> = runs
            .map(
                |run| if let [first, .., last] = run { format!("{}-{}", first.1, last.1) } else { run[0].1.to_owned() },
            )
            .collect();
        if let [only] = alike { (*only).to_owned() } else { format!("{}[{}]", numbered[0].0, ranges.join(",")) }
    };
    let items = hosts.chunk_by(|one, next| split(one).zip(split(next)).is_some_and(|(one, next)| one.0 == next.0));
    items.map(item).collect::<Vec<_>>().join(",")
}
