//! Writes PMML, on one line.

use std::fmt::{Display, Write};

pub(crate) type Attribute<'a> = (&'a str, &'a dyn Display);

pub(crate) struct Writer(String);

/// Escapes what is written to it. XML has no way to hold the other control characters.
struct Escaped<'a>(&'a mut String);

impl Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        let is_plain =
            |byte: u8| (b' '..0xef).contains(&byte) && !matches!(byte, b'<' | b'>' | b'&' | b'"');
        if text.bytes().all(is_plain) {
            return self.0.write_str(text);
        }
        text.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '"' | '\t' | '\n' | '\r' => write!(self.0, "&#{};", c as u32),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => self.0.write_char(char::REPLACEMENT_CHARACTER),
            _ => self.0.write_char(c),
        })
    }
}

impl Writer {
    /// The document has no timestamp, so that the same model is the same bytes. Its version is
    /// 4.4, or `for_oryx` 4.3, the latest that Oryx 2.8 reads.
    pub fn start(for_oryx: bool) -> Self {
        let minor = if for_oryx { 3 } else { 4 };
        let mut writer = Self(format!(
            r#"<?xml version="1.0" encoding="UTF-8"?><PMML xmlns="http://www.dmg.org/PMML-4_{minor}" version="4.{minor}">"#
        ));
        writer
            .element("Header", &[], |writer| writer.empty("Application", &[("name", &"Gemsbok")]));
        writer
    }

    pub fn finish(self) -> String {
        self.0 + "</PMML>"
    }

    pub fn element(
        &mut self,
        name: &str,
        attributes: &[Attribute],
        content: impl FnOnce(&mut Self),
    ) {
        self.open(name, attributes);
        self.0.push('>');
        content(self);
        self.0.extend(["</", name, ">"]);
    }

    pub fn empty(&mut self, name: &str, attributes: &[Attribute]) {
        self.open(name, attributes);
        self.0.push_str("/>");
    }

    pub fn extension(&mut self, name: &str, value: impl Display) {
        self.empty("Extension", &[("name", &name), ("value", &value)]);
    }

    /// Values with single spaces between them, in quotes where they need it.
    pub fn list(&mut self, values: impl IntoIterator<Item = impl AsRef<str>>) {
        for (at, value) in values.into_iter().enumerate() {
            let value = value.as_ref();
            self.0.extend((at > 0).then_some(' '));
            let is_plain = !value.is_empty() && !value.contains([' ', '"', '\t', '\n', '\r']);
            _ = match is_plain {
                true => Escaped(&mut self.0).write_str(value),
                false => write!(Escaped(&mut self.0), "\"{}\"", value.replace('"', "\\\"")),
            };
        }
    }

    fn open(&mut self, name: &str, attributes: &[Attribute]) {
        self.0.extend(["<", name]);
        for (name, value) in attributes {
            self.0.extend([" ", name, "=\""]);
            _ = write!(Escaped(&mut self.0), "{value}");
            self.0.push('"');
        }
    }
}
