//! Gives the columns of a file of events their roles: as the user says, by name, or by position.

use engine::InputError;

use super::guess::{File, Places, Uses};
use super::header::is_header;
use super::roles::{Named, Role, named};
use super::time;
use crate::delimited::{DateOrder, Mapping, Reader};

pub(super) struct Columns {
    pub places: Places,
    pub header: Option<Vec<String>>,
    pub width: usize,
    pub is_mapped: bool,
}

impl Columns {
    /// Takes the file's header. `remembered` is the folder's mapping, which holds if it fits.
    pub fn find(
        reader: &mut Reader,
        uses: &Uses,
        remembered: Option<&Mapping>,
    ) -> Result<Self, InputError> {
        let given = Mapping::given(reader.lines, &Role::NAMES)?;
        let mapping = given.as_ref().or(remembered);
        let is_value = |it: &str| {
            (uses.is_strength)(it) && named(it).is_none()
                || time::parse(it, DateOrder::Unknown).is_ok()
        };
        let header = reader.take_header(|row, below| {
            mapping.is_some_and(|it| it.is_header(row)) || is_header(is_value, row, below)
        });
        let width = header.as_ref().map_or_else(|| reader.width(), Vec::len);
        let mut columns = Self { places: [None; 5], is_mapped: false, header, width };
        let mut warnings = Vec::new();
        let file = File {
            header: columns.header.as_deref(),
            width,
            has_order: reader.separator().is_some(),
            rows: reader.sample(),
            uses,
        };
        let mapped = mapping.map(|mapping| file.mapped(mapping, given.is_some()));
        let (is_mapped, is_empty) = (matches!(mapped, Some(Ok(_))), file.rows.is_empty());
        let places = match mapped {
            _ if is_empty => Role::ALL.map(|role| Some(role as usize)),
            Some(Ok(places)) => places,
            Some(Err(cause)) if given.is_some() => {
                return Err(InputError::new(format_args!("the given columns do not fit: {cause}")));
            }
            Some(Err(cause)) if columns.header.is_none() && width > file.roles().len() => {
                return Err(InputError::new(format_args!(
                    "the folder's --columns do not fit: {cause}; add the header, or give others"
                )));
            }
            _ => file.understood(&mut warnings).map_err(InputError::new)?,
        };
        if is_mapped && let Ok(usual) = file.understood(&mut Vec::new()) {
            let is_lost = |at: usize| !places.contains(&Some(at)) && at < width;
            let lost = file.roles().iter().filter(|&&role| places[role as usize].is_none());
            let lost = lost
                .filter_map(|&role| Some((role, usual[role as usize].filter(|&at| is_lost(at))?)));
            warnings.extend(lost.map(|(role, at)| {
                format!(
                    "column {} is ignored, since the given columns have no {}",
                    file.name(at),
                    role.name()
                )
            }));
        }
        columns.places = places;
        columns.places[4] = places[4].filter(|_| uses.baskets);
        columns.is_mapped = is_mapped;
        warnings.into_iter().for_each(|it| reader.lines.warn(it));
        Ok(columns)
    }

    /// Takes the header of a file that `gemsbok export` wrote, whose names are the roles' own.
    pub fn of_export(reader: &mut Reader, uses: &Uses) -> Result<Self, InputError> {
        let header = reader.take_header(|_, _| true).unwrap_or_default();
        let place = |name| header.iter().position(|it| it == name);
        let mut places = Role::NAMES.map(place);
        places[2] = place("event").or(places[2]);
        places[4] = places[4].filter(|_| uses.baskets);
        if places[..2].contains(&None) {
            return Err(InputError::new(
                "it is the export of a table; give --columns to read it as events",
            ));
        }
        Ok(Self { places, width: header.len(), header: Some(header), is_mapped: false })
    }

    /// Whether a header or the user vouches for the roles.
    pub fn is_certain(&self) -> bool {
        self.header.is_some() || self.is_mapped
    }

    /// A role's column, for a message.
    pub fn name(&self, role: Role) -> String {
        let at = self.places[role as usize].unwrap_or_default();
        let name = self.header.as_ref().and_then(|names| names.get(at));
        name.map_or(at.to_string(), |name| format!("{name:?}"))
    }

    pub fn named(&self, role: Role) -> Option<Named> {
        named(self.header.as_ref()?.get(self.places[role as usize]?)?)
    }
}
