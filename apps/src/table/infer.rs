//! Works out the columns from a first file or from an imported model.

use engine::{AppError, Config, FirstInput, Inferred, InputError, Lines, Overlay, Setting};

use super::dates::has_clock;
use super::guess::{Content, Guess, without_total};
use super::header::is_first_header;
use super::pmml_columns;
use super::schema::{Kind, Task};
use super::settings::{MAX_COLUMNS, configured_names, key, listed};
use crate::delimited::{
    DateOrder, DecimalMark, Reader, column, compact_date, is_number, name_list, parse_date,
};
use crate::pmml;

pub(super) const SAMPLE_ROWS: usize = 10_000;

/// What the first input says of the columns.
#[derive(Default)]
struct Found {
    names: Vec<String>,
    kinds: Vec<Kind>,
    target: Option<usize>,
    dates: Vec<usize>,
    /// How dates and numbers are written, and the like.
    more: Overlay,
}

/// Infers the names and kinds of the columns that `oryx.input-schema` leaves open.
pub fn infer(config: &Config, input: FirstInput, task: Task) -> Result<Inferred, AppError> {
    let given = configured_names(config)?;
    let has_types = ["numeric-features", "categorical-features"]
        .iter()
        .any(|name| config.list(&key(name)).is_some());
    if !given.is_empty() && has_types {
        return Ok(Inferred::default());
    }
    let Found { names, kinds, target, dates, more } = match input {
        FirstInput::File(lines) => from_file(config, lines, given, task)?,
        FirstInput::Model(model) => {
            let (names, kinds, target) = pmml_columns::columns(&pmml::parse(model)?)?;
            check_width(names.len())?;
            let stated = stated_kinds(config, &names)?;
            let kinds =
                kinds.into_iter().zip(stated).map(|(own, stated)| stated.unwrap_or(own)).collect();
            Found { names, kinds, target, ..Found::default() }
        }
    };
    let target = target.or(listed(config, "target-feature", &names)?
        .filter(|all| all.len() == 1)
        .map(|all| all[0]));

    let named = |keeps: &dyn Fn(usize) -> bool| {
        Vec::from_iter((0..names.len()).filter(|&at| keeps(at)).map(|at| names[at].clone()))
    };
    let of_kind = |kind| Setting::List(named(&|at| kinds[at] == kind));
    let settings = [
        ("feature-names", Setting::List(names.clone())),
        ("numeric-features", Setting::Unset),
        ("categorical-features", of_kind(Kind::Categorical)),
        ("ignored-features", of_kind(Kind::Ignored)),
        ("date-features", Setting::List(named(&|at| dates.contains(&at)))),
        ("included-features", config.setting(&key("included-features")).clone()),
    ];
    let settings = settings
        .into_iter()
        .chain(target.map(|target| ("target-feature", Setting::Text(names[target].clone()))));
    let (mut report, mut roles) = (String::new(), Vec::new());
    for role in ["weight", "time"] {
        let columns = listed(config, &format!("{role}-feature"), &names)?;
        roles.extend(columns.into_iter().flatten().map(|column| (column, role)));
    }
    for label in ["numeric", "date", "categorical", "ignored"] {
        let label_of = |at: usize| match kinds[at] {
            Kind::Numeric if dates.contains(&at) => "date",
            Kind::Numeric => "numeric",
            Kind::Categorical => "categorical",
            Kind::Ignored => "ignored",
        };
        let shown = named(&|at| label_of(at) == label && roles.iter().all(|it| it.0 != at));
        if !shown.is_empty() {
            report += &format!("inferred {label} columns: {}\n", name_list(&shown));
        }
    }
    for (column, role) in roles {
        report += &format!("the {role} is {:?}\n", names[column]);
    }
    if let Some(target) = target.filter(|_| task == Task::Prediction) {
        let how = if kinds[target] == Kind::Numeric {
            "a number; for classes, name it in --categorical too"
        } else {
            "a class"
        };
        report += &format!("the target is {:?}, {how}\n", names[target]);
    }
    let settings = settings.map(|(name, setting)| (key(name), setting)).chain(more).collect();
    Ok(Inferred { settings, report })
}

fn check_width(width: usize) -> Result<(), AppError> {
    match width {
        ..=MAX_COLUMNS => Ok(()),
        _ => Err(AppError::new(format_args!(
            "it has {width} columns, more than the limit of {MAX_COLUMNS}"
        ))),
    }
}

/// The kinds that the user gives.
fn stated_kinds(config: &Config, names: &[String]) -> Result<Vec<Option<Kind>>, AppError> {
    let others = config.list(&key("numeric-features")).map(|_| Kind::Categorical);
    let mut kinds = vec![others; names.len()];
    for (name, kind) in [
        ("categorical-features", Kind::Categorical),
        ("numeric-features", Kind::Numeric),
        ("date-features", Kind::Numeric),
        ("ignored-features", Kind::Ignored),
        ("id-features", Kind::Ignored),
    ] {
        listed(config, name, names)?.into_iter().flatten().for_each(|at| kinds[at] = Some(kind));
    }
    Ok(kinds)
}

/// The kind of a column that nobody has stated, with a warning if that leaves it out. One that
/// `is_wanted` is not left out.
pub(super) fn inferred_kind(name: &str, guess: &Guess, task: Task, is_wanted: bool) -> Kind {
    let cause = match guess.content {
        Content::Text if task != Task::Prediction && !is_wanted => return Kind::Ignored,
        Content::Dates if task != Task::Prediction => {
            Some("holds dates, which would outweigh the rest")
        }
        _ => guess.id_cause,
    };
    if let Some(cause) = cause.filter(|_| !is_wanted) {
        let option = engine::shell_word(name);
        tracing::warn!(
            "column {name:?} is left out, since it {cause}; --include {option} keeps it"
        );
        return Kind::Ignored;
    }
    if guess.content == Content::Text { Kind::Categorical } else { Kind::Numeric }
}

fn from_file(
    config: &Config,
    lines: &mut Lines,
    given: Vec<String>,
    task: Task,
) -> Result<Found, AppError> {
    let mut reader =
        Reader::open(lines, SAMPLE_ROWS, Some(given.len()).filter(|&width| width > 0))?;
    check_width(reader.width())?;
    let names = names_of(config, &mut reader, given)?;
    let columns_in = |name| listed(config, name, &names).map(Option::unwrap_or_default);
    let (stated, targets) = (stated_kinds(config, &names)?, columns_in("target-feature")?);
    let roles = [columns_in("weight-feature")?, columns_in("time-feature")?].concat();
    let wanted = [columns_in("included-features")?, targets.clone(), roles.clone()].concat();

    // Under a header, a first column with no name is a data frame's index, in whatever order.
    let has_index = names.len() > 1 && names[0] == "0" && names[1] != "1";
    let rows = without_total(reader.sample());
    let guesses = Vec::from_iter(names.iter().zip(0..).map(|(name, at)| {
        Guess::new(if at == 0 && has_index { "index" } else { name }, rows, at, task)
    }));
    let is_usable = |at: usize| {
        let is_used = guesses[at].id_cause.is_none()
            && (task == Task::Prediction || guesses[at].content == Content::Numbers);
        !targets.contains(&at) && stated[at].map_or(is_used, |kind| kind != Kind::Ignored)
    };
    // With nothing else to learn from, a number is worth a try.
    let has_others = (0..names.len()).any(is_usable);
    let (mut kinds, mut dates) = (Vec::new(), columns_in("date-features")?);
    let merges_spellings = config.flag(&key("merge-spellings"))?;
    for (at, guess) in guesses.iter().enumerate() {
        let is_wanted = wanted.contains(&at) || !has_others && guess.content == Content::Numbers;
        let kind = match stated[at] {
            None if guess.content == Content::Dates && targets.contains(&at) => Kind::Categorical,
            // A time may be now a date and now a number, but then it predicts nothing.
            None if guess.content == Content::Dates
                && roles.contains(&at)
                && column(rows, at).any(|it| is_number(it) && compact_date(it).is_none()) =>
            {
                Kind::Ignored
            }
            None => inferred_kind(&names[at], guess, task, is_wanted),
            Some(kind) => kind,
        };
        dates.extend(
            (kind == Kind::Numeric && guess.content == Content::Dates && !dates.contains(&at))
                .then_some(at),
        );
        let is_told = stated[at] == Some(Kind::Ignored);
        if let Some(warning) = guess.warning(kind, merges_spellings).filter(|_| !is_told) {
            tracing::warn!("{warning}");
        }
        kinds.push(kind);
    }
    let numbers = Vec::from_iter(
        (0..names.len()).filter(|at| kinds[*at] == Kind::Numeric && !dates.contains(at)),
    );
    let more = notation(config, &mut reader, &numbers, &dates)?;
    Ok(Found { names, kinds, target: None, dates, more })
}

fn names_of(
    config: &Config,
    reader: &mut Reader,
    given: Vec<String>,
) -> Result<Vec<String>, AppError> {
    let targets = config.list(&key("target-feature")).unwrap_or_default();
    let mut header = reader.take_header(|row, below| is_first_header(&targets, row, below));
    if reader.sample().iter().all(Vec::is_empty) {
        // The first row may be there, but broken.
        reader.for_each(|line, _, row| row.map(drop).map_err(|it| InputError::at(line, it)))?;
        return Err(AppError::new("it holds no rows to infer the columns from"));
    }
    // A separator at the end of every line starts no column.
    if let Some(names) = &mut header {
        let is_void = |at: usize| column(reader.sample(), at).next().is_none();
        while names.len() > 1 && names[names.len() - 1].is_empty() && is_void(names.len() - 1) {
            names.pop();
        }
    }
    let header = header.unwrap_or_else(|| vec![String::new(); reader.width()]);
    check_width(header.len())?;
    Ok(if given.is_empty() { distinct(header) } else { given })
}

/// How the file writes its `numbers` and its `dates`. One row to score may not show that.
fn notation(
    config: &Config,
    reader: &mut Reader,
    numbers: &[usize],
    dates: &[usize],
) -> Result<Overlay, AppError> {
    let marks = reader.decimal_marks(numbers, [DecimalMark::read(config)?, DecimalMark::Unknown]);
    let has_comma =
        |(at, _): &(&usize, _)| column(reader.sample(), **at).any(|it| it.contains(','));
    let mut marks = Vec::from_iter(numbers.iter().zip(marks).filter(has_comma).map(|it| it.1));
    marks.dedup();
    let mark = DecimalMark::NAMES[1..].iter().find(|(_, mark)| marks == [*mark]);

    let order = reader.date_order(dates, [DateOrder::read(config)?, DateOrder::Unknown])?;
    let mut times = dates.iter().flat_map(|&at| column(reader.sample(), at));
    let has_hours = times.any(|it| parse_date(it, order).is_ok_and(|it| it.is_some_and(has_clock)));
    let order = DateOrder::NAMES[1..].iter().find(|(_, it)| *it == order);
    let parts = ["month", "day", "weekday", "hour"].map(String::from);
    let found = [
        ("decimal-mark", mark.map(|it| Setting::Text(it.0.into()))),
        ("date-order", order.map(|it| Setting::Text(it.0.into()))),
        ("date-parts", has_hours.then(|| Setting::List(parts.into()))),
    ];
    let open = found
        .into_iter()
        .map(|(name, it)| (key(name), it))
        .filter(|(key, _)| !config.is_given(key));
    Ok(open.filter_map(|(key, setting)| Some((key, setting?))).collect())
}

/// A column without a name is named by its number, and a repeated name gets that added.
fn distinct(header: Vec<String>) -> Vec<String> {
    let mut seen = foldhash::HashSet::default();
    let name = |(column, mut name): (usize, String)| {
        while name.is_empty() || !seen.insert(name.clone()) {
            name = if name.is_empty() { column.to_string() } else { format!("{name}_{column}") };
        }
        name
    };
    header.into_iter().enumerate().map(name).collect()
}
