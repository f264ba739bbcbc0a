//! Lets a table gain columns at its end, from a file's header or from the settings.

use std::collections::BTreeSet;

use engine::{AppError, Config, Inferred, Lines, Overlay, Revision, Setting};

use super::guess::{Content, Guess, without_total};
use super::header::Header;
use super::infer::{SAMPLE_ROWS, inferred_kind};
use super::schema::{Kind, Schema, Task};
use super::settings::{MAX_COLUMNS, configured_names, earlier_widths, key, listed};
use crate::delimited::{Reader, name_list};

/// The settings that state a kind; of two, the later one wins.
const STATED: [(&str, Kind); 2] =
    [("categorical-features", Kind::Categorical), ("ignored-features", Kind::Ignored)];

/// For [`engine::App::revise`]: adds the new columns of a file to a schema that was inferred, and
/// notes how wide the rows were before. An app that calls this must open its older generations by
/// [`Schema::gained_since`].
pub fn revise(config: &Config, revision: Revision, task: Task) -> Result<Inferred, AppError> {
    let (mut names, mut revised) =
        (configured_names(config).unwrap_or_default(), Inferred::default());
    // Configuring the app reports what is wrong with the settings.
    let (Ok(stated_widths), Ok(stated_names)) =
        (earlier_widths(config, names.len()), configured_names(revision.given))
    else {
        return Ok(revised);
    };
    let mut widths = BTreeSet::from_iter(stated_widths.iter().copied());
    widths.extend(widths_of(revision.built_with, &names));

    let (found, dates) = match revision.file {
        Some(lines) if stated_names != names => new_in_file(config, revision.given, lines, task)?,
        _ => Default::default(),
    };
    // Whoever lists the columns has chosen among those of the files.
    let added: Vec<(String, Kind)> = if stated_names.is_empty() {
        found
    } else {
        let kinds = foldhash::HashMap::from_iter(found);
        let kind = |name| kinds.get(name).copied().unwrap_or(Kind::Numeric);
        let more = stated_names.strip_prefix(&names[..]).unwrap_or_default();
        more.iter().map(|name| (name.clone(), kind(name))).collect()
    };
    let width = names.len();
    let mut set = |name, list| revised.settings.insert(key(name), Setting::List(list));
    if !added.is_empty() {
        widths.insert(width);
        names.extend(added.iter().map(|(name, _)| name.clone()));
        if names.len() > MAX_COLUMNS {
            return Err(AppError::new(format_args!(
                "with its new columns there are {}, more than the limit of {MAX_COLUMNS}",
                names.len()
            )));
        }
    }
    let Some(&first_added) = widths.first() else { return Ok(revised) };
    let differs = |name| revision.given.setting(&key(name)) != config.setting(&key(name));
    if !added.is_empty() || stated_names == names && differs("feature-names") {
        set("feature-names", names.clone());
    }
    if widths.len() > stated_widths.len() {
        set("earlier-widths", widths.iter().map(usize::to_string).collect());
    }

    let is_included = |name: &String| {
        columns_in(revision.given, "included-features", &names).iter().any(|&it| names[it] == *name)
    };
    if names[first_added..].iter().any(is_included) && differs("included-features") {
        set(
            "included-features",
            revision.given.list(&key("included-features")).unwrap_or_default(),
        );
    }

    let mut kinds = vec![Kind::Numeric; width];
    kinds.extend(added.iter().map(|(_, kind)| *kind));
    for (setting, kind) in STATED {
        columns_in(config, setting, &names).into_iter().for_each(|it| kinds[it] = kind);
    }
    // The user may say what an added column is, but the first ones stay as they were inferred.
    let mut changed = Vec::from_iter(added.iter().map(|(_, kind)| *kind));
    for (setting, kind) in STATED {
        let columns = columns_in(revision.given, setting, &names);
        if differs(setting)
            && columns.iter().any(|&it| it >= first_added)
            && columns.iter().all(|&it| it >= first_added || kinds[it] == kind)
        {
            columns.into_iter().for_each(|it| kinds[it] = kind);
            changed.push(kind);
        }
    }
    let of_kind = |kind, from: usize| {
        Vec::from_iter(
            (from..names.len()).filter(|&it| kinds[it] == kind).map(|it| names[it].clone()),
        )
    };
    for (setting, kind) in STATED.into_iter().filter(|(_, kind)| changed.contains(kind)) {
        set(setting, of_kind(kind, 0));
    }
    let dates =
        Vec::from_iter(of_kind(Kind::Numeric, width).into_iter().filter(|it| dates.contains(it)));
    if !dates.is_empty() {
        set(
            "date-features",
            [config.list(&key("date-features")).unwrap_or_default(), dates].concat(),
        );
    }
    let used = "older rows count as missing there, and --ignore leaves a column out";
    for (kind, label, advice) in [
        (Kind::Numeric, "numeric", used),
        (Kind::Categorical, "categorical", used),
        (Kind::Ignored, "ignored", "no model reads them"),
    ] {
        let names = of_kind(kind, width);
        if !names.is_empty() {
            revised.report +=
                &format!("added new {label} columns: {}; {advice}\n", name_list(&names));
        }
    }
    Ok(revised)
}

/// None if the setting has a wrong name, which may be that of a column in a later file.
fn columns_in(config: &Config, setting: &str, names: &[String]) -> Vec<usize> {
    listed(config, setting, names).ok().flatten().unwrap_or_default()
}

/// The widths that rows have had by the time of `settings`, if those had the first of `names`.
fn widths_of(settings: &Overlay, names: &[String]) -> Vec<usize> {
    let list = |name| match settings.get(&key(name)) {
        Some(Setting::List(items)) => items.clone(),
        Some(Setting::Text(text)) => text.split(',').map(|it| it.trim().to_owned()).collect(),
        _ => Vec::new(),
    };
    let numbers =
        |name| Vec::from_iter(list(name).iter().filter_map(|it| it.parse::<usize>().ok()));
    let then = list("feature-names");
    if !names.starts_with(&then) {
        return Vec::new();
    }
    let own = if then.is_empty() { numbers("num-features") } else { vec![then.len()] };
    let widths = numbers("earlier-widths").into_iter().chain(own);
    widths.filter(|width| (1..names.len()).contains(width)).collect()
}

/// The named columns of a file's header that the schema lacks, and which of them hold dates.
type NewColumns = (Vec<(String, Kind)>, Vec<String>);

fn new_in_file(
    config: &Config,
    given: &Config,
    lines: &mut Lines,
    task: Task,
) -> Result<NewColumns, AppError> {
    let Ok(schema) = Schema::read(config, task) else { return Ok(Default::default()) };
    let mut reader = Reader::open(lines, SAMPLE_ROWS, Some(schema.width))?;
    let Some(header) = Header::take(&mut reader, &schema, false)? else {
        return Ok(Default::default());
    };
    let (rows, (mut columns, mut dates)) = (without_total(reader.sample()), NewColumns::default());
    let stated = ["included-features", "categorical-features", "ignored-features"];
    let stated = Vec::from_iter(stated.into_iter().filter_map(|it| given.list(&key(it))).flatten());
    for at in header.unknown().into_iter().filter(|&at| !header.names[at].is_empty()) {
        let (name, guess) = (&header.names[at], Guess::new(&header.names[at], rows, at, task));
        let is_stated = stated.iter().any(|it| it.eq_ignore_ascii_case(name));
        columns.push((name.clone(), inferred_kind(name, &guess, task, is_stated)));
        dates.extend((guess.content == Content::Dates).then(|| name.clone()));
    }
    Ok((columns, dates))
}
