//! Finds the column of a file of users, for `gemsbok predict`.

use engine::InputError;

use super::roles::{Fit, Role, named};
use crate::delimited::{Mapping, Reader, name_list, plain_name};

/// The column of a file of users, after its header. A name is a header's only if no user has it.
pub(crate) fn user_column(
    reader: &mut Reader,
    remembered: Option<&Mapping>,
    is_user: impl Fn(&str) -> bool,
) -> Result<usize, InputError> {
    let given = Mapping::given(reader.lines, &Role::NAMES)?;
    let given = given.map(|it| it.only(Role::User as usize));
    let remembered =
        remembered.map(|it| it.only(Role::User as usize)).filter(|it| !it.has_numbers());
    let by_name = |row: &[String]| {
        let fit = |name: &String| match named(name).filter(|it| it.role == Role::User) {
            _ if is_user(name) => None,
            None if plain_name(name).starts_with("user") || plain_name(name) == "id" => {
                Some(Fit::Label)
            }
            named => named.map(|it| it.fit),
        };
        row.iter().zip(0..).filter_map(|(name, at)| Some((fit(name)?, at))).min().map(|it| it.1)
    };
    let header = reader.take_header(|row, _| {
        given.iter().chain(&remembered).any(|it| it.is_header(row)) || by_name(row).is_some()
    });
    let width = header.as_ref().map_or_else(|| reader.width(), Vec::len);
    let place =
        |it: &Mapping| it.resolve(header.as_deref(), width).map(|all| all.first().map(|it| it.1));
    let given = given.as_ref().map(place).transpose().map_err(InputError::new)?.flatten();
    match (given.or_else(|| place(remembered.as_ref()?).ok()?), &header) {
        (Some(at), _) => Ok(at),
        (None, Some(names)) if names.len() > 1 => by_name(names).ok_or_else(|| {
            let names = name_list(names);
            InputError::new(format_args!(
                "none of {names} is named like a user; give --columns user=COL"
            ))
        }),
        _ => Ok(0),
    }
}
