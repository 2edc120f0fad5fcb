//! JSON and YAML, byte for byte as the libraries that Slurm uses lay them out.

use sledger_slurm::version::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
}

/// The key of a list's item.
pub const ITEM: &str = "";

/// YAML text goes on in a new line at the first space after this column.
const YAML_WIDTH: usize = 80;

pub struct Writer {
    pub out: Vec<u8>,
    pub syntax: Syntax,
    pub dialect: Dialect,
    /// Of the entries that are being written.
    pub indent: usize,
    pub is_first: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Map,
    List,
}

impl Writer {
    #[inline]
    pub fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn new_line(&mut self, indent: usize) {
        // A copy of fixed length needs no call.
        const LINE: &[u8; 32] = b"\n                               ";
        let end = self.out.len() + 1 + indent;
        self.out.extend_from_slice(LINE);
        self.out.resize(end, b' ');
    }

    #[inline]
    fn entry(&mut self, key: &str, tag: &str) {
        let is_first = std::mem::replace(&mut self.is_first, false);
        if self.syntax == Syntax::Json && !is_first {
            self.out.push(b',');
        }
        self.new_line(self.indent);
        match (self.syntax, key) {
            (Syntax::Json, ITEM) => {}
            (Syntax::Json, _) => ["\"", key, "\": "].into_iter().for_each(|text| self.push(text)),
            (Syntax::Yaml, ITEM) => ["- ", tag].into_iter().for_each(|text| self.push(text)),
            (Syntax::Yaml, _) => ["!!str ", key, ": ", tag].into_iter().for_each(|text| self.push(text)),
        }
    }

    fn step(&self, container: Container) -> usize {
        if (self.syntax, container) == (Syntax::Yaml, Container::List) { 0 } else { 2 }
    }

    #[inline]
    pub fn open(&mut self, key: &str, container: Container) {
        self.entry(key, if container == Container::Map { "!!map" } else { "!!seq" });
        if self.syntax == Syntax::Json {
            self.out.push(if container == Container::Map { b'{' } else { b'[' });
        }
        (self.indent, self.is_first) = (self.indent + self.step(container), true);
    }

    #[inline]
    pub fn close(&mut self, container: Container) {
        self.indent -= self.step(container);
        let is_empty = std::mem::replace(&mut self.is_first, false);
        match self.syntax {
            Syntax::Json => {
                if !is_empty || self.dialect == Dialect::V2605 {
                    self.new_line(self.indent);
                }
                self.out.push(if container == Container::Map { b'}' } else { b']' });
            }
            Syntax::Yaml if is_empty => self.push(if container == Container::Map { " {}" } else { " []" }),
            Syntax::Yaml => {}
        }
    }

    #[inline]
    pub fn map(&mut self, key: &str, entries: impl FnOnce(&mut Self)) {
        self.open(key, Container::Map);
        entries(self);
        self.close(Container::Map);
    }

    #[inline]
    pub fn list<T>(&mut self, key: &str, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.open(key, Container::List);
        items.into_iter().for_each(|item| write(self, item));
        self.close(Container::List);
    }

    pub fn words<'a>(&mut self, key: &str, words: impl IntoIterator<Item = &'a str>) {
        self.list(key, words, |out, word| out.text(ITEM, word));
    }

    #[inline]
    pub fn number(&mut self, key: &str, number: impl itoa::Integer) {
        self.entry(key, "!!int ");
        self.push(itoa::Buffer::new().format(number));
    }

    #[inline]
    pub fn flag(&mut self, key: &str, flag: bool) {
        self.entry(key, "!!bool ");
        self.push(if flag { "true" } else { "false" });
    }

    pub fn null(&mut self, key: &str) {
        self.entry(key, "!!null ");
        self.push("null");
    }

    #[inline]
    pub fn text(&mut self, key: &str, text: &str) {
        self.entry(key, "!!str");
        match self.syntax {
            Syntax::Json => self.json_text(text),
            Syntax::Yaml => self.yaml_text(text),
        }
    }

    fn json_text(&mut self, text: &str) {
        if text.bytes().all(|byte| byte >= b' ' && !b"\"\\/".contains(&byte)) {
            return ["\"", text, "\""].into_iter().for_each(|text| self.push(text));
        }
        self.push(&serde_json::Value::from(text).to_string().replace('/', "\\/"));
    }

    fn yaml_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let quote = yaml_quote(text);
        self.push(" ");
        self.push(quote);
        let mut line = self.out.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let mut previous = None;
        for (at, character) in text.char_indices() {
            let next = text[at + character.len_utf8()..].chars().next();
            let may_fold = previous.is_some_and(|previous| previous != ' ')
                && next.is_some_and(|next| next != ' ' || quote == "\"");
            match (character, quote) {
                (' ', _) if may_fold && self.out.len() - line > YAML_WIDTH => {
                    line = self.out.len() + 1;
                    self.new_line(self.indent + 2);
                    self.push(if next == Some(' ') { "\\" } else { "" });
                }
                ('\'', "'") => self.push("''"),
                // In single quotes one line break is a fold, so each run of them needs one more.
                ('\n', "'") => {
                    self.push(if previous == Some('\n') { "" } else { "\n" });
                    line = self.out.len() + 1;
                    self.new_line(if next == Some('\n') { 0 } else { self.indent + 2 });
                }
                ('"' | '\\', "\"") | (..' ' | '\x7f'.., _) => self.push(&yaml_escape(character)),
                _ => self.out.push(character as u8),
            }
            previous = Some(character);
        }
        self.push(quote);
    }
}

/// Nothing, where the text cannot be mistaken for YAML's own marks.
fn yaml_quote(text: &str) -> &'static str {
    if text.contains(|character| !matches!(character, ' '..='~' | '\n')) || text.contains(" \n") || text.contains("\n ")
    {
        return "\"";
    }
    let has_marks = text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || text.ends_with([' ', ':'])
        || ["-", "?"].contains(&text)
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || [": ", " #", "\n"].iter().any(|mark| text.contains(mark));
    if has_marks { "'" } else { "" }
}

fn yaml_escape(character: char) -> String {
    const SPECIAL: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
    let letter = SPECIAL.chars().zip("0abtnvfre\"\\N_LP".chars()).find(|(special, _)| *special == character);
    match (letter, u32::from(character)) {
        (Some((_, letter)), _) => format!("\\{letter}"),
        (None, code @ ..=0xff) => format!("\\x{code:02X}"),
        (None, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (None, code) => format!("\\U{code:08X}"),
    }
}
