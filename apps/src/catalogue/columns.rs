//! Gives the columns of a catalogue their roles: as the user says, by name, or by position.

use engine::{Config, ConfigError, InputError};

use super::patch::{DELETED, MAX_ATTRIBUTES, MAX_NAME_BYTES};
use crate::delimited::{
    DecimalMark, Mapping, Reader, column, has_digit, is_among, is_number, is_numbered, name_list,
    parse_number, plain_name, suggestion, words,
};
use crate::events;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Id,
    Title,
    Tags,
    Hidden,
    Visible,
    Attribute,
    /// Tags that begin with the column's name.
    Facet,
    AddTags,
    RemoveTags,
    /// In JSON, the object `attributes`.
    Attributes,
    /// In an export.
    Deleted,
}

impl Role {
    /// Those that a user can give.
    const ALL: [Self; 7] = [
        Self::Id,
        Self::Title,
        Self::Tags,
        Self::Hidden,
        Self::Visible,
        Self::Attribute,
        Self::Facet,
    ];
    const NAMES: [&str; 7] = ["id", "title", "tags", "hidden", "visible", "attribute", "facet"];

    /// Those that a field of JSON has by its name alone.
    pub const BY_NAME: [Self; 4] =
        [Self::AddTags, Self::RemoveTags, Self::Attributes, Self::Deleted];

    pub fn name(self) -> &'static str {
        match self {
            Self::AddTags => "addTags",
            Self::RemoveTags => "removeTags",
            Self::Attributes => "attributes",
            Self::Deleted => DELETED,
            given => Self::NAMES[given as usize],
        }
    }
}

/// `oryx.input.item-columns`.
pub(crate) struct Settings(Option<Mapping>, DecimalMark);

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self(
            Mapping::read(config, "input.item-columns", &Role::NAMES)?,
            DecimalMark::read(config)?,
        ))
    }
}

pub(super) struct Columns {
    pub header: Option<Vec<String>>,
    pub roles: Vec<Option<Role>>,
    /// For each column, whether commas and semicolons separate its tags.
    pub has_commas: Vec<bool>,
    /// Each column's name as an attribute or a facet has it.
    pub names: Vec<String>,
    /// The place of each attribute, and how its numbers are written.
    pub attributes: Vec<(usize, DecimalMark)>,
    /// Whether the user named those, so that a cell that is no number is a bad row.
    pub are_attributes_given: bool,
}

/// The words of a column that is an attribute unasked. Those of an amount add up over variants.
const AMOUNTS: &str = "stock inventory quantity qty";
const MEASURES: &str = "price cost discount margin rating year weight";

pub(super) fn is_amount(name: &str) -> bool {
    words(name).iter().any(|word| is_among(AMOUNTS, word))
}

/// Gives the role to the unused columns that are named like an attribute. One such as `Weight Unit`
/// also needs a number.
fn add_attributes(roles: &mut [Option<Role>], header: &[String], rows: &[Vec<String>]) {
    let is_attribute = |&(at, name): &(usize, &String)| {
        let (words, mut values) = (words(name), column(rows, at).peekable());
        let fits = is_amount(name) || words.iter().any(|word| is_among(MEASURES, word));
        fits && !name.starts_with("attributes.")
            && words.join("_").len() <= MAX_NAME_BYTES
            && (words.len() == 1 || values.peek().is_none() || values.any(is_number))
    };
    for (at, _) in header.iter().enumerate().filter(is_attribute).take(MAX_ATTRIBUTES) {
        roles[at].get_or_insert(Role::Attribute);
    }
}

impl Columns {
    /// Takes the file's header. The mapping of the `settings` holds if it fits.
    pub fn find(reader: &mut Reader, settings: &Settings) -> Result<Self, InputError> {
        let given = Mapping::given(reader.lines, &Role::NAMES)?;
        let mapping = given.as_ref().or(settings.0.as_ref());
        let mut header = reader.take_header(|row, below| {
            mapping.is_some_and(|it| it.is_header(row)) || is_header(row, below)
        });
        let width = header.as_ref().map_or_else(|| reader.width(), Vec::len);
        let is_by_name = reader.separator().is_none() && header.is_some();
        let mapping = mapping.filter(|it| given.is_some() || !(is_by_name && it.has_numbers()));
        let is_denied = |&(role, at): &(usize, usize)| {
            let name = header.as_ref().map_or("", |names| &names[at]);
            Role::ALL[role] == Role::Id && ["title", "name", "tags"].contains(&&*plain_name(name))
        };
        let pairs = mapping.map(|it| it.resolve(header.as_deref(), width));
        // Remembered numbers yield to a header that says otherwise.
        let yields = given.is_none() && mapping.is_some_and(Mapping::has_numbers);
        let mut are_attributes_given = false;
        let mut roles = match pairs {
            Some(Ok(pairs)) if yields && pairs.iter().any(is_denied) => {
                understood(reader, header.as_deref())?
            }
            Some(Ok(pairs)) => {
                let mut roles = vec![None; width];
                pairs.iter().for_each(|&(role, at)| roles[at] = Some(Role::ALL[role]));
                let id = header.as_deref().and_then(|names| best(names, id_rank));
                if let Some(at) = id.filter(|_| !roles.contains(&Some(Role::Id))) {
                    roles[at].get_or_insert(Role::Id);
                }
                if !roles.contains(&Some(Role::Id)) {
                    return Err(InputError::new("the given columns name no id"));
                }
                are_attributes_given = roles.contains(&Some(Role::Attribute));
                if let Some(header) = header.as_deref().filter(|_| !are_attributes_given) {
                    add_attributes(&mut roles, header, reader.sample());
                }
                roles
            }
            Some(Err(cause)) if given.is_some() => {
                return Err(InputError::new(format_args!("the given columns do not fit: {cause}")));
            }
            _ => understood(reader, header.as_deref())?,
        };
        // Any object may set any of these, and not only the first ones.
        for role in [Role::Title, Role::Tags, Role::Hidden].into_iter().chain(Role::BY_NAME) {
            if let Some(names) = header.as_mut().filter(|_| !roles.contains(&Some(role)))
                && reader.expect_name(role.name())
            {
                names.push(role.name().into());
                roles.push(Some(role));
            }
        }
        for role in Role::BY_NAME.into_iter().filter(|_| is_by_name) {
            let at = header.iter().flatten().position(|name| name == role.name());
            at.into_iter().for_each(|at| _ = roles[at].get_or_insert(role));
        }
        reader.keep_object(Role::Attributes.name());
        let places =
            Vec::from_iter((0..roles.len()).filter(|&at| roles[at] == Some(Role::Attribute)));
        let marks = reader.decimal_marks(&places, [settings.1, DecimalMark::Unknown]);
        let name = |at: usize| {
            let name = header.as_ref().map(|names| words(&names[at]).join("_"));
            name.filter(|name| !name.is_empty()).unwrap_or_else(|| at.to_string())
        };
        let (names, attributes) =
            ((0..roles.len()).map(name).collect(), places.into_iter().zip(marks).collect());
        let has_commas = |at: usize| {
            let name = header.as_ref().map(|names| plain_name(&names[at])).unwrap_or_default();
            ["tags", "genres", "keywords", "labels"].iter().any(|it| name.ends_with(it))
                && !column(reader.sample(), at).any(|tags| tags.contains('|'))
        };
        Ok(Self {
            has_commas: (0..roles.len()).map(has_commas).collect(),
            header,
            roles,
            names,
            attributes,
            are_attributes_given,
        })
    }
}

fn understood(
    reader: &mut Reader,
    header: Option<&[String]>,
) -> Result<Vec<Option<Role>>, InputError> {
    let by_position = Role::ALL[..3].iter().copied().map(Some);
    let Some(header) = header else { return Ok(by_position.collect()) };
    if is_numbered(header) {
        let index = (header[0] == "index").then_some(None);
        return Ok(index
            .into_iter()
            .chain(by_position)
            .chain(std::iter::repeat(None))
            .take(header.len())
            .collect());
    }
    let mut roles = Vec::from_iter(header.iter().map(|name| match plain_name(name).as_str() {
        "hidden" => Some(Role::Hidden),
        "addtags" => Some(Role::AddTags),
        "removetags" => Some(Role::RemoveTags),
        _ => is_tags(name).then_some(Role::Tags),
    }));
    let (named, title) = (best(header, id_rank), best(header, title_rank));
    let is_index = |name: &str| name.is_empty() || name.starts_with("Unnamed: ");
    let id = named.or_else(|| header.iter().position(|name| !is_index(name))).unwrap_or(0);
    title.into_iter().for_each(|at| roles[at] = Some(Role::Title));
    roles[id] = Some(Role::Id);
    add_attributes(&mut roles, header, reader.sample());
    // In JSON, a field with a role's own name has that role to itself.
    for role in Role::ALL[..3].iter().copied().filter(|_| reader.separator().is_none()) {
        if let Some(own) = header.iter().position(|name| name == role.name()) {
            roles.iter_mut().for_each(|it| _ = it.take_if(|it| *it == role));
            roles[own] = Some(role);
        }
    }

    let pairs = || roles.iter().zip(0..).filter_map(|(role, at)| Some((role.as_ref()?.name(), at)));
    let typed = |more: Option<_>| suggestion("--item-columns", Some(header), pairs().chain(more));
    if named.is_none() && reader.separator().is_none() {
        return Err(InputError::new(format_args!(
            "it needs an \"id\" among its fields ({}); or name one, as in {}",
            name_list(header),
            typed(None)
        )));
    }
    if named.is_none() {
        let (name, typed) = (&header[id], typed(None));
        reader.lines.warn(format_args!(
            "by position it takes {name:?} as the id; to change that, start from {typed}"
        ));
    }
    if roles.iter().flatten().count() == 1 && header.len() > 1 && reader.separator().is_some() {
        reader.lines.warn("no column is named like a title or tags; name them with --item-columns");
    }
    let is_code = |&at: &usize| {
        at != id
            && events::item_fit(&header[at]).is_some_and(|it| it <= events::Fit::Qualified)
            && id_rank(&header[at]).is_some()
    };
    if let Some(other) = (0..header.len()).find(is_code).filter(|_| reader.separator().is_some()) {
        let (name, other, typed) = (&header[id], &header[other], typed(None));
        reader.lines.warn(format_args!(
            "the id is {name:?}; if the events name items by {other:?}, change that in {typed}"
        ));
    }
    let is_flag = |&at: &usize| {
        ["published", "visible", "active", "enabled"].contains(&plain_name(&header[at]).as_str())
            && column(reader.sample(), at).any(|value| parse_flag(value) == Some(false))
    };
    if let Some(at) = (0..header.len()).find(is_flag) {
        let (name, typed) = (&header[at], typed(Some(("visible", at))));
        reader.lines.warn(format_args!("{name:?} hides no item; for that, give {typed}"));
    }
    Ok(roles)
}

pub(super) fn parse_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "y" | "1" | "1.0" => Some(true),
        "false" | "no" | "n" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

/// The first of the names with the least rank.
fn best(header: &[String], rank: fn(&str) -> Option<u8>) -> Option<usize> {
    header.iter().zip(0..).filter_map(|(name, at)| Some((rank(name)?, at))).min().map(|it| it.1)
}

fn id_rank(name: &str) -> Option<u8> {
    let (plain, fit) = (words(name).concat(), events::item_fit(name));
    match fit {
        _ if plain == "id" => Some(0),
        Some(events::Fit::Id) => Some(0),
        _ if plain == "handle" => Some(1),
        Some(events::Fit::Word) if ["item", "product", "movie"].contains(&plain.as_str()) => {
            Some(1)
        }
        Some(events::Fit::Qualified) => Some(2),
        _ => (plain.ends_with("id") && !is_tags(&plain[..plain.len() - 2])).then_some(3),
    }
}

fn title_rank(name: &str) -> Option<u8> {
    let plain = words(name).concat();
    let stem = ["title", "name"].iter().find_map(|it| plain.strip_suffix(it));
    match stem {
        Some(stem) if stem.is_empty() || events::item_fit(name).is_some() => Some(0),
        Some(stem) => (!is_tags(stem)).then_some(1),
        None => (plain.ends_with("description") && events::item_fit(name).is_some()).then_some(2),
    }
}

fn is_tags(name: &str) -> bool {
    let plain = words(name).concat();
    let stem = plain.strip_suffix("name").unwrap_or(&plain);
    let endings = "tags tag genres genre category categories department brand keywords labels";
    endings.split(' ').any(|ending| stem.ends_with(ending))
}

fn is_header(row: &[String], below: &[Vec<String>]) -> bool {
    let has_role = |name: &&String| {
        name.len() <= 24
            && (id_rank(name).or(title_rank(name)).is_some()
                || is_tags(name)
                || plain_name(name) == "hidden")
    };
    // A data row such as `squid,Long Name` also ends in "id" and "name". So a header needs more: a
    // usual column name, the word "id", or digits in all the ids below and none in its own.
    let is_unlike_ids = !below.is_empty()
        && !row.first().is_some_and(|it| has_digit(it))
        && below.iter().all(|other| other.first().is_some_and(|it| has_digit(it)));
    let says_id = |name: &String| words(name).last().is_some_and(|it| it == "id");
    let is_usual = |name: &String| {
        let name = plain_name(name);
        let stems = ["item", "product", "movie", "sku"];
        let rest = stems.iter().find_map(|stem| name.strip_prefix(stem)).unwrap_or(&name);
        !name.is_empty() && ["", "id", "title", "name", "tags"].contains(&rest)
    };
    let is_surely_id = row.iter().any(|name| id_rank(name) == Some(0));
    let named = row.iter().filter(has_role).count();
    (named >= 2 && (is_unlike_ids || row.iter().any(|name| is_usual(name) || says_id(name)))
        || is_surely_id && (is_unlike_ids || named >= 2 || id_rank(&row[0]) == Some(0))
        || is_unlike_ids && below.len() >= 20)
        && row.iter().all(|name| parse_number(name).is_none())
}
