//! Columns that the user names for their roles, as in `--columns user=CustomerID,item=1`.

use engine::{Config, ConfigError, InputError, Lines, shell_word};

use super::names::{find_name, name_list};

/// Roles by their places in a list, each with the name or number of its column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mapping(Vec<(usize, String)>);

impl Mapping {
    pub fn read(config: &Config, key: &str, roles: &[&str]) -> Result<Option<Self>, ConfigError> {
        let text = match config.setting(key) {
            engine::Setting::Text(text) => Some(text.clone()),
            _ => config.list(key).map(|all| all.join(",")),
        };
        let mapping = text.filter(|it| !it.trim().is_empty()).map(|it| Self::parse(&it, roles));
        mapping.transpose().map_err(|rule| config.invalid(key, rule))
    }

    /// The one that came with this input.
    pub fn given(lines: &Lines, roles: &[&str]) -> Result<Option<Self>, InputError> {
        let mapping = lines.columns().map(|text| Self::parse(text, roles)).transpose();
        mapping.map_err(|rule| InputError::new(format_args!("the parameter columns {rule}")))
    }

    /// A comma that no role follows is part of a name. Only a catalogue's lists may come twice.
    fn parse(text: &str, roles: &[&str]) -> Result<Self, String> {
        let mut pairs = Vec::<(usize, String)>::new();
        for piece in text.split(',') {
            let Some((name, column)) = piece.split_once('=') else {
                let first = || format!("must be pairs such as {}=COLUMN", roles[0]);
                pairs.last_mut().ok_or_else(first)?.1.extend([",", piece]);
                continue;
            };
            let role = roles.iter().position(|it| it.eq_ignore_ascii_case(name.trim()));
            let role = role.ok_or_else(|| {
                format!("has the role {:?}, which is none of {}", name.trim(), roles.join(", "))
            })?;
            if !["tags", "facet", "attribute"].contains(&roles[role])
                && pairs.iter().any(|(other, _)| *other == role)
            {
                return Err(format!("gives the {} twice", roles[role]));
            }
            pairs.push((role, column.into()));
        }
        pairs.iter_mut().for_each(|(_, column)| *column = column.trim().into());
        pairs.retain(|(_, column)| !column.is_empty());
        Ok(Self(pairs))
    }

    /// Whether `row` has the names that are given, and those are not just numbers.
    pub fn is_header(&self, row: &[String]) -> bool {
        let mut names = self.0.iter().filter(|(_, it)| it.parse::<usize>().is_err()).peekable();
        names.peek().is_some() && names.all(|(_, name)| find_name(row, name).is_some())
    }

    pub fn only(&self, role: usize) -> Self {
        Self(self.0.iter().filter(|it| it.0 == role).cloned().collect())
    }

    pub fn has_numbers(&self) -> bool {
        self.0.iter().any(|(_, column)| column.parse::<usize>().is_ok())
    }

    /// Each role with the place of its column.
    pub fn resolve(
        &self,
        header: Option<&[String]>,
        width: usize,
    ) -> Result<Vec<(usize, usize)>, String> {
        let mut found = Vec::<(usize, usize)>::new();
        for (role, given) in &self.0 {
            let named = header.and_then(|names| find_name(names, given));
            let at = named.or_else(|| given.parse().ok().filter(|&at| at < width));
            found.push((
                *role,
                at.ok_or_else(|| match header {
                    Some(names) => {
                        format!("{given:?} is none of its columns: {}", name_list(names))
                    }
                    None => format!(
                        "no header names {given:?}, and it has {width} columns, numbered from 0"
                    ),
                })?,
            ));
        }
        Ok(found)
    }
}

/// What to type so that each role gets its column.
pub(crate) fn suggestion<'a>(
    option: &str,
    header: Option<&[String]>,
    columns: impl IntoIterator<Item = (&'a str, usize)>,
) -> String {
    let pair = |(role, at): (&str, usize)| {
        let is_safe = |name: &&String| {
            !name.is_empty()
                && !name.contains(|c: char| c.is_control() || ",=".contains(c))
                && header.and_then(|names| find_name(names, name)) == Some(at)
        };
        let name = header.and_then(|names| names.get(at)).filter(is_safe);
        format!("{role}={}", name.cloned().unwrap_or_else(|| at.to_string()))
    };
    format!("{option} {}", shell_word(&Vec::from_iter(columns.into_iter().map(pair)).join(",")))
}
