//! Finds the columns of a file of events.

use std::borrow::Cow;

use engine::BadRecord;

use super::time::{self, DateOrder};
use crate::delimited::{Reader, is_name, parse_number, plain_name};

/// The words by which a header may name the user, the item, the strength, the time and the basket.
const NAMES: [&[&str]; 5] = [
    &[
        "user",
        "u",
        "customer",
        "household",
        "visitor",
        "member",
        "account",
        "client",
        "person",
        "session",
        "reviewer",
    ],
    &[
        "item", "i", "movie", "product", "artist", "book", "article", "song", "track", "joke",
        "sku", "video", "isbn", "asin", "film",
    ],
    &[
        "strength",
        "rating",
        "weight",
        "score",
        "value",
        "count",
        "plays",
        "quantity",
        "preference",
        "event",
        "eventtype",
        "action",
        "stars",
    ],
    &[
        "time",
        "timestamp",
        "ts",
        "date",
        "datetime",
        "eventtime",
        "createdat",
        "timems",
        "unixtime",
        "orderdate",
        "invoicedate",
        "purchasedate",
    ],
    &[
        "basket",
        "order",
        "orderno",
        "ordernumber",
        "invoice",
        "invoiceno",
        "transaction",
        "receipt",
    ],
];

/// Where a file has each of the first `N` of user, item, strength, time and basket.
pub(crate) struct Layout<const N: usize> {
    columns: [Option<usize>; N],
    pub header: Option<Vec<String>>,
    date_order: DateOrder,
}

/// One row's fields by their roles.
pub(crate) struct Fields<'a> {
    pub user: &'a str,
    pub item: &'a str,
    /// `None` if there is none, and empty to delete the pair.
    pub strength: Option<&'a str>,
    pub time_ms: Option<i64>,
    pub basket: Option<&'a str>,
}

impl<const N: usize> Layout<N> {
    /// Takes the file's header, if it has one. A row that holds a strength is none.
    pub fn find(
        reader: &mut Reader,
        date_order: DateOrder,
        is_strength: impl Fn(&str) -> bool,
    ) -> Self {
        let is_value = |field: &str| is_strength(field) || time::parse(field, date_order).is_ok();
        let header = reader.take_header(|row, below| is_header::<N>(is_value, row, below));
        let columns = header.as_deref().map_or(std::array::from_fn(Some), columns);
        Self { columns, header, date_order }
    }

    /// The names of the header's columns that have no role.
    pub fn unused(&self) -> Vec<&str> {
        let names = self.header.iter().flatten().enumerate();
        let unused =
            names.filter(|(at, name)| !name.is_empty() && !self.columns.contains(&Some(*at)));
        unused.map(|(_, name)| name.as_str()).collect()
    }

    /// Takes the strength from a column of events' names, if the header has one beside a number.
    pub fn prefer_names(&mut self) {
        let is_event =
            |name: &String| ["event", "eventtype", "action"].contains(&&*plain_name(name));
        self.columns[2] = self.header.iter().flatten().position(is_event).or(self.columns[2]);
    }

    /// `text` is the row as the file has it.
    #[inline]
    pub fn fields<'a>(&self, fields: &'a [Cow<str>], text: &str) -> Result<Fields<'a>, BadRecord> {
        // Here a decimal comma would shift the fields, and the row would be misread.
        if let Some(header) = &self.header
            && fields.iter().skip(header.len()).any(|extra| !extra.is_empty())
        {
            let remedy = "quote those that hold a separator";
            return Err(BadRecord::new(format_args!(
                "it has {} fields, more than the header; {remedy}",
                fields.len()
            )));
        }
        let field = |role: usize| Some(&**fields.get((*self.columns.get(role)?)?)?);
        let (Some(user), Some(item)) = (field(0), field(1)) else {
            return Err(BadRecord::new(
                "it needs at least a user and an item, with a comma, tab, semicolon or :: between them",
            ));
        };
        // As in Oryx, an empty strength deletes the pair, and one of blanks is the default.
        let is_blanks =
            || text.split(',').nth(2).is_some_and(|it| !it.is_empty() && it.trim().is_empty());
        let strength = field(2).filter(|strength| !strength.is_empty() || !is_blanks());
        let [time, basket] = [field(3), field(4)].map(|it| it.filter(|text| !text.is_empty()));
        let time_ms = time.map(|time| time::parse(time, self.date_order)).transpose()?;
        Ok(Fields { user, item, strength, time_ms, basket })
    }
}

fn role<const N: usize>(name: &str) -> Option<usize> {
    let name = plain_name(name);
    let stem =
        ["id", "key", "name"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    // One letter names a column only with an ending, as in `uid`.
    NAMES[..N].iter().position(|words| words.contains(&stem)).filter(|_| name.len() > 1)
}

/// A row of words is a header if they are known column names, or if they differ in form from the
/// rows below, and those hold numbers.
fn is_header<const N: usize>(
    is_value: impl Fn(&str) -> bool,
    row: &[String],
    below: &[Vec<String>],
) -> bool {
    let is_numeric = |column: usize| {
        let is_number =
            |row: &&Vec<String>| row.get(column).is_some_and(|field| parse_number(field).is_some());
        2 * below.iter().filter(is_number).count() > below.len()
    };
    let known = row.iter().filter(|name| role::<N>(name).is_some()).count();
    // `u1` above `u2` is another id, not a column name.
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let is_like_below = |column: usize| {
        below
            .iter()
            .filter_map(|other| other.get(column))
            .any(|it| letters(it) == letters(&row[column]))
    };
    let reads_as_names = || {
        let mut names = row.iter().enumerate().filter(|(_, name)| !name.is_empty());
        !below.is_empty() && names.all(|(column, name)| is_name(name) && !is_like_below(column))
    };
    // A bare `order` may as well be the name of an event.
    let is_event = |name: &str| NAMES[4].contains(&&*plain_name(name));
    let has_cue = row.get(2).is_some_and(|name| role::<N>(name) >= Some(2) && !is_event(name))
        || is_numeric(0) && is_numeric(1)
        || row.len() > 3 && is_numeric(2);
    row.len() >= 2
        && !row.iter().any(|field| is_value(field))
        && (known >= 2 || has_cue && reads_as_names())
}

/// Finds columns by name. One with an unknown name has the role of its position, if that is free;
/// but a basket needs its name.
fn columns<const N: usize>(header: &[String]) -> [Option<usize>; N] {
    let named: [_; N] = std::array::from_fn(|wanted| {
        header.iter().position(|name| role::<N>(name) == Some(wanted))
    });
    let mut unknown =
        (0..header.len()).filter(|&at| !header[at].is_empty() && !named.contains(&Some(at)));
    std::array::from_fn(|wanted| {
        named[wanted].or_else(|| {
            unknown.find(|&at| {
                wanted < 2 || at == wanted && wanted < 4 && role::<N>(&header[at]).is_none()
            })
        })
    })
}
