//! Cray ALPS's reply to a BASIL query.
//!
//! Releases differ in how deep things lie, even within one protocol. So an element counts if it is inside one that may
//! hold it, however many `...Array` wrappers come between. Any other is skipped, with all that is in it.

use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use sledger_model::{
    Accelerator, Allocation, Bytes, Claim, Inventory, Label, Mebibytes, Node, Text, Timestamp, hostlist,
};

use crate::{Error, Result};

const DEEPEST: usize = 64;
/// Of one tag, or one stretch of text.
const LONGEST: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Document,
    Response,
    Data,
    Message,
    Inventory,
    System,
    /// Many alike, with their ids as its text.
    Nodes,
    Node,
    Socket,
    Segment,
    ComputeUnit,
    Processor,
    Memory,
    Label,
    Accelerator,
    Allocation,
    Reservation,
    Application,
    Command,
    Skipped,
}

impl Element {
    fn child(self, name: &str) -> Self {
        use Element::*;
        match (self, name) {
            (Document, "BasilResponse") => Response,
            (Response, "ResponseData") => Data,
            (Data, "Inventory") => Inventory,
            (Data, "System") => System,
            (System, "Nodes") => Nodes,
            (Inventory, "Node") => Node,
            (Node, "Socket") => Socket,
            (Node | Socket, "Segment") => Segment,
            (Node | Socket | Segment, "ComputeUnit") => ComputeUnit,
            (Node | Socket | Segment | ComputeUnit, "Processor") => Processor,
            (Node | Socket | Segment, "Memory") => Memory,
            (Node | Socket | Segment, "Label") => Label,
            (Node | Socket | Segment, "Accelerator") => Accelerator,
            (Processor, "ProcessorAllocation")
            | (Memory, "MemoryAllocation")
            | (Accelerator, "AcceleratorAllocation") => Allocation,
            (Inventory, "Reservation") => Reservation,
            (Reservation, "Application") => Application,
            (Application, "Command") => Command,
            (_, "Message") => Message,
            _ if name.ends_with("Array") => self,
            _ => Skipped,
        }
    }
}

type Parsed<T> = std::result::Result<T, String>;

/// The values of these attributes. Only XML's own five entities are known, so none is ever expanded.
fn attributes<const N: usize>(tag: &BytesStart, names: [&str; N]) -> Parsed<[Text; N]> {
    let mut values = std::array::from_fn(|_| Text::default());
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute.map_err(|error| error.to_string())?;
        if let Some(index) = names.iter().position(|name| *name == attribute.key.0) {
            let value = quick_xml::escape::unescape_with(&attribute.value, resolve_xml_entity);
            values[index] = value
                .map_err(|error| format!("in {}: {error}; entities are not expanded", names[index]))?
                .trim()
                .into();
        }
    }
    Ok(values)
}

fn number<T: std::str::FromStr>(text: &Text) -> Parsed<Option<T>> {
    text.known().map(|text| text.parse().map_err(|_| format!("{text:?} is not a whole number in range"))).transpose()
}

fn capitals(text: &Text) -> Text {
    text.to_ascii_uppercase().into()
}

fn node_name(id: u32) -> Text {
    format!("nid{id:05}").into()
}

fn count_one(count: &mut Option<u32>) {
    *count = Some(count.unwrap_or(0).saturating_add(1));
}

#[derive(Default)]
struct Parser {
    inventory: Inventory,
    has_inventory: bool,
    failure: Option<String>,
    messages: String,
    node: Node,
    page: Bytes,
    ids: String,
}

impl Parser {
    fn open(&mut self, element: Element, parent: Element, tag: &BytesStart) -> Parsed<()> {
        let node = &mut self.node;
        match element {
            Element::Skipped if parent == Element::Document => {
                return Err(format!("it is XML, but <{}> is not a BASIL reply", tag.name().0));
            }
            Element::Data => {
                let [status, class, source] = attributes(tag, ["status", "error_class", "error_source"])?;
                if status.eq_ignore_ascii_case("FAILURE") {
                    self.failure = Some(
                        ["FAILURE", &class, &source]
                            .into_iter()
                            .filter(|word| !word.is_empty())
                            .collect::<Vec<_>>()
                            .join(", "),
                    );
                }
            }
            Element::Inventory | Element::System => {
                let [host, time] = attributes(tag, ["mpp_host", "timestamp"])?;
                self.inventory.cluster = Some(host).filter(|host| &**host != "UNKNOWN").unwrap_or_default();
                (self.inventory.taken, self.has_inventory) = (moment(&time)?, true);
            }
            Element::Node => {
                let [id, location, state, role] = attributes(tag, ["node_id", "name", "state", "role"])?;
                let name = node_name(number(&id)?.ok_or("a Node has no node_id")?);
                *node = Node { name, location, state: capitals(&state), role: capitals(&role), ..Node::default() };
            }
            Element::Nodes => *node = one_of_many(tag)?,
            Element::Socket | Element::Processor => {
                count_one(if element == Element::Socket { &mut node.sockets } else { &mut node.cpus });
                if node.processor.is_empty() {
                    let [architecture, clock] = attributes(tag, ["architecture", "clock_mhz"])?;
                    node.processor = clock
                        .known()
                        .map_or(architecture.clone(), |clock| format!("{architecture} at {clock} MHz").into());
                }
            }
            Element::ComputeUnit => count_one(&mut node.cores),
            Element::Memory => {
                let [size, count] = attributes(tag, ["page_size_kb", "page_count"])?;
                self.page = Bytes::from_kib(number(&size)?.ok_or("a Memory has no page_size_kb")?);
                let pages: u64 = number(&count)?.ok_or("a Memory has no page_count")?;
                *node.memory.get_or_insert_default() += self.page.times(pages);
            }
            Element::Label => {
                let [name, kind, disposition] = attributes(tag, ["name", "type", "disposition"])?;
                let label = Label {
                    name,
                    is_hard: kind.eq_ignore_ascii_case("HARD"),
                    repels: disposition.eq_ignore_ascii_case("REPEL"),
                };
                // Each segment repeats its node's.
                if node.labels.iter().rev().take(DEEPEST).all(|known| *known != label) {
                    node.labels.push(label);
                }
            }
            Element::Accelerator => {
                let [ordinal, state, model, memory] = attributes(tag, ["ordinal", "state", "family", "memory_mb"])?;
                // Cray fitted no other maker's.
                let file = Some(format!("/dev/nvidia{}", number(&ordinal)?.unwrap_or(node.gpus.len())));
                let memory = number(&memory)?.map(|memory| Mebibytes(memory).bytes());
                node.gpus.push(Accelerator { model, state: capitals(&state), memory, file, claim: None });
            }
            Element::Allocation => self.allocate(parent, tag)?,
            Element::Reservation => {
                let [id, user, account, batch_id, time] =
                    attributes(tag, ["reservation_id", "user_name", "account_name", "batch_id", "time_stamp"])?;
                let id = number(&id)?.ok_or("a Reservation has no reservation_id")?;
                self.inventory.claims.push(Claim {
                    id,
                    user,
                    account,
                    batch_id,
                    start: moment(&time)?,
                    ..Claim::default()
                });
            }
            Element::Application | Element::Command => {
                let [uid, command] = attributes(tag, ["user_id", "cmd"])?;
                if let Some(claim) = self.inventory.claims.last_mut() {
                    claim.uid = claim.uid.or(number(&uid)?);
                    claim.commands.extend(command.known().map(Text::from));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn allocate(&mut self, of: Element, tag: &BytesStart) -> Parsed<()> {
        let [claim, pages] = attributes(tag, ["reservation_id", "page_count"])?;
        let claim = number(&claim)?.ok_or("an allocation has no reservation_id")?;
        let held = &mut self.node.allocations;
        let place = held.binary_search_by_key(&claim, |each| each.claim).unwrap_or_else(|place| {
            held.insert(place, Allocation { claim, ..Allocation::default() });
            place
        });
        match of {
            Element::Processor => held[place].cpus += 1,
            Element::Memory => held[place].memory += self.page.times(number::<u64>(&pages)?.unwrap_or(0)),
            _ => {
                held[place].gpus += 1;
                self.node.gpus.last_mut().into_iter().for_each(|gpu| gpu.claim = Some(claim));
            }
        }
        Ok(())
    }

    fn close(&mut self, element: Element) -> Parsed<()> {
        let nodes = &mut self.inventory.nodes;
        let too_many = || format!("it has more than {} nodes", hostlist::MOST_HOSTS);
        match element {
            Element::Node if nodes.len() as u64 >= hostlist::MOST_HOSTS => return Err(too_many()),
            Element::Node => nodes.push(std::mem::take(&mut self.node)),
            Element::Nodes => {
                for range in
                    std::mem::take(&mut self.ids).split([',', ' ', '\n', '\r', '\t']).filter(|range| !range.is_empty())
                {
                    let (first, last) = range.split_once('-').unwrap_or((range, range));
                    let ids =
                        first.parse::<u32>().ok().zip(last.parse::<u32>().ok()).filter(|(first, last)| first <= last);
                    let (first, last) = ids.ok_or_else(|| format!("{range:?} is not a range of nodes"))?;
                    if nodes.len() as u64 + u64::from(last - first) >= hostlist::MOST_HOSTS {
                        return Err(too_many());
                    }
                    nodes.extend((first..=last).map(|id| Node { name: node_name(id), ..self.node.clone() }));
                }
            }
            Element::Message => self.messages.push(' '),
            _ => {}
        }
        Ok(())
    }

    fn text(&mut self, element: Element, text: &str) {
        match element {
            Element::Nodes => self.ids.push_str(text),
            Element::Message if self.messages.len() < 1000 => self.messages.extend(text.chars().take(1000)),
            _ => {}
        }
    }

    /// `open` has the elements that the event is in, and whether each is itself and not a wrapper.
    fn take(&mut self, event: &Event, open: &mut Vec<(Element, bool)>) -> Parsed<()> {
        let parent = open.last().map_or(Element::Document, |(element, _)| *element);
        match event {
            Event::Start(tag) | Event::Empty(tag) => {
                let element = parent.child(tag.name().0);
                if element != parent {
                    self.open(element, parent, tag)?;
                }
                open.push((element, element != parent));
            }
            Event::Text(text) => self.text(parent, text),
            Event::CData(text) => self.text(parent, text),
            Event::GeneralRef(name) if parent == Element::Message => {
                self.text(parent, resolve_xml_entity(name).unwrap_or(&format!("&{};", &**name)));
            }
            _ => {}
        }
        if open.len() > DEEPEST {
            return Err(format!("its elements lie more than {DEEPEST} deep"));
        }
        match open.pop_if(|_| matches!(event, Event::End(_) | Event::Empty(_))) {
            Some((element, true)) => self.close(element),
            _ => Ok(()),
        }
    }
}

fn moment(text: &Text) -> Parsed<Option<Timestamp>> {
    Ok(number::<u32>(text)?.filter(|time| *time > 0).map(|time| Timestamp(time.into())))
}

/// From protocol 1.7's `System` reply.
fn one_of_many(tag: &BytesStart) -> Parsed<Node> {
    let [role, state, sockets, cores, threads, size, pages] =
        attributes(tag, ["role", "state", "dies", "compute_units", "cpus_per_cu", "page_size_kb", "page_count"])?;
    let cores = number::<u32>(&cores)?;
    Ok(Node {
        state: capitals(&state),
        role: capitals(&role),
        sockets: number(&sockets)?,
        cores,
        cpus: cores.zip(number(&threads)?).map(|(cores, threads)| cores.saturating_mul(threads)),
        memory: number(&size)?.zip(number::<u64>(&pages)?).map(|(size, pages)| Bytes::from_kib(size).times(pages)),
        ..Node::default()
    })
}

pub fn read(input: impl BufRead) -> Result<Inventory> {
    let mut reader = Reader::from_reader(input.take(LONGEST));
    let (mut parser, mut open, mut buffer) = (Parser::default(), Vec::new(), Vec::new());
    loop {
        buffer.clear();
        reader.get_mut().set_limit(LONGEST);
        let (start, event) = (reader.buffer_position(), reader.read_event_into(&mut buffer));
        let taken = match &event {
            _ if reader.get_ref().limit() == 0 => Err(format!("a tag or a text is longer than {LONGEST} bytes")),
            Ok(Event::Eof) if open.is_empty() => break,
            Ok(Event::Eof) => Err("the XML ends before its elements are closed".to_owned()),
            Ok(event) => parser.take(event, &mut open),
            Err(error) => Err(format!("broken XML: {error}")),
        };
        taken.map_err(|cause| Error::Unsuitable(format!("at byte {start}: {cause}")))?;
    }
    let message = parser.messages.split_whitespace().collect::<Vec<_>>().join(" ");
    match (parser.failure, parser.has_inventory) {
        (Some(failure), _) => Err(Error::Refused(format!("ALPS answered {failure}: {message}"))),
        (None, false) => Err(Error::Unsuitable("it is not a BASIL reply with an inventory".to_owned())),
        (None, true) => Ok(parser.inventory),
    }
}
