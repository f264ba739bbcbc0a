//! Shows how a file's columns were understood, before its rows are read.

use serde::Serialize;

/// The most columns in the log. A dry run prints all.
const LOGGED_COLUMNS: usize = 40;
const SHOWN_CHARS: usize = 24;

/// One column of a file, for [`Lines::preview`](crate::Lines::preview).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ColumnPreview {
    /// Its name in the header, or else its number from 0.
    pub column: String,
    /// What it is used as, such as `user` or `ignored`.
    pub role: &'static str,
    /// What it holds, such as `number`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// A few of its values, as they were understood.
    pub values: Vec<String>,
}

/// Where a command's previews go.
#[derive(Default)]
pub(crate) struct Previews {
    /// Whether reading stops at a preview, which is then kept and not logged.
    pub is_dry_run: bool,
    /// Each with the name of its file.
    pub shown: Vec<(String, Vec<ColumnPreview>)>,
}

impl Previews {
    /// Many files with the same columns are shown once.
    pub fn add(&mut self, file: &str, columns: Vec<ColumnPreview>) {
        let uses = |all: &[ColumnPreview]| {
            Vec::from_iter(all.iter().map(|it| (it.column.clone(), it.role, it.kind)))
        };
        if !self.is_dry_run {
            if self.shown.last().is_some_and(|(_, last)| uses(last) == uses(&columns)) {
                return;
            }
            text(file, &columns, LOGGED_COLUMNS).lines().for_each(|it| tracing::info!("{it}"));
        }
        self.shown.push((file.to_owned(), columns));
    }

    pub fn to_text(&self) -> String {
        let tables = self.shown.iter().map(|(file, columns)| text(file, columns, usize::MAX));
        Vec::from_iter(tables).join("\n")
    }
}

fn text(file: &str, columns: &[ColumnPreview], most: usize) -> String {
    let short = |text: &String| match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.clone(),
    };
    let row = |ColumnPreview { column, role, kind, values }: &ColumnPreview| {
        let values = Vec::from_iter(values.iter().map(short)).join(" | ");
        vec![column.clone(), (*role).into(), (*kind).into(), values]
    };
    let header = ["column", "role", "type", "values"];
    let table = crate::table(&header, columns.iter().take(most).map(row));
    let rest = match columns.len().saturating_sub(most) {
        0 => String::new(),
        more => format!("and {more} more columns, which --dry-run lists\n"),
    };
    format!("{} is read as:\n{table}{rest}", crate::text::printable(file))
}
