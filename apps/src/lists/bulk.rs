//! `gemsbok predict`: every user's list, or every item's neighbours, from the routes' own handlers.

use engine::{ApiError, AppError, InputError, Lines, PredictOptions, Reply, Request, WriteRow};
use serde_json::json;

use super::rules::Answer;
use super::users::accounts;
use crate::catalogue::Catalogue;
use crate::delimited::{Reader, plain_name};
use crate::events::{FileSettings, item_fit, user_column};
use crate::ids::Ids;

/// Each thread makes lists of about so many entries in all before they are written.
const ENTRIES_AT_ONCE: usize = 20_000;

/// The users or the items that lists are made for.
pub(crate) struct Bulk<'a> {
    pub ids: &'a Ids,
    /// All that have a list.
    pub all: Vec<&'a str>,
    pub answer: &'a (dyn Fn(&Request) -> Answer + Sync),
}

/// Writes a list for each id in `file`, or for all.
pub(crate) fn write_lists(
    bulk: Bulk,
    catalogue: &Catalogue,
    file: Option<(&mut Lines, &FileSettings)>,
    options: &PredictOptions,
    write: WriteRow,
) -> Result<(), AppError> {
    let request = options.request("");
    let of_users =
        ["considerKnownItems", "excludeEvents", "fallback"].into_iter().filter(|_| options.similar);
    for name in
        of_users.chain(["details", "explain"]).filter(|it| request.values(it).next().is_some())
    {
        request.warn(format_args!("{name} has no effect on these lists"));
    }
    let all = bulk.all.iter().map(|&id| (id, None));
    let ids = match file {
        Some((lines, settings)) => read_ids(lines, settings, &bulk, options)?,
        None if options.similar => all.map(|(id, line)| (id.to_owned(), line)).collect(),
        None => accounts(&request, all).collect(),
    };
    let (total, mut empty) = (ids.len(), 0);
    let [kind, entry] = if options.similar { ["item", "similar"] } else { ["user", "item"] };
    let (each, workers, mut done) =
        (ENTRIES_AT_ONCE.div_ceil(options.top.max(1)), options.workers.max(1), 0);
    for ids in ids.chunks(each * workers) {
        for ((id, line), answer) in ids.iter().zip(answers(&bulk, ids, options)) {
            let reply = match answer {
                Err(error) if error.is_not_found() => {
                    line.inspect(|line| {
                        tracing::warn!(
                            "line {line}: the {kind} {id:?} is not known, and gets no list"
                        )
                    });
                    continue;
                }
                answer => answer.map_err(AppError::new)?,
            };
            empty += usize::from(reply.entries().next().is_none());
            for (rank, (item, score)) in (1..).zip(reply.entries()) {
                let row = [
                    (kind, json!(id)),
                    ("rank", json!(rank)),
                    (entry, json!(item)),
                    ("score", score.clone()),
                    ("title", json!(catalogue.title(item))),
                ];
                write(&row[..if catalogue.len() > 0 { 5 } else { 4 }])?;
            }
        }
        done += ids.len();
        options.progress.set(done, total);
    }
    if empty > 0 {
        request
            .warn(format_args!("{empty} of {total} lists are empty, as no item passes for them"));
    }
    Ok(())
}

/// An id, with its line if it is from a file.
type Wanted = (String, Option<u64>);

fn answers(bulk: &Bulk, ids: &[Wanted], options: &PredictOptions) -> Vec<Result<Reply, ApiError>> {
    let answer_all = |ids: &[Wanted]| {
        Vec::from_iter(ids.iter().map(|(id, _)| (bulk.answer)(&options.request(id))))
    };
    std::thread::scope(|scope| {
        let shares = ids.chunks(ids.len().div_ceil(options.workers.max(1)));
        let threads = Vec::from_iter(shares.map(|ids| scope.spawn(move || answer_all(ids))));
        threads
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn read_ids(
    lines: &mut Lines,
    settings: &FileSettings,
    bulk: &Bulk,
    options: &PredictOptions,
) -> Result<Vec<Wanted>, InputError> {
    let (mut reader, mut ids) = (Reader::open(lines, 32, None)?, Vec::new());
    let is_known = |id: &str| bulk.ids.find(id).is_some();
    let at = match options.similar {
        true => item_column(&mut reader, is_known),
        false => user_column(&mut reader, settings.columns.as_ref(), is_known)?,
    };
    reader.for_each(|line, _, fields| {
        let fields = fields.map_err(|broken| InputError::at(line, broken))?;
        let id = fields.get(at).map_or("", |it| it);
        // An id may be written as 17850.0, as in a file of events.
        let id = id.strip_suffix(".0").filter(|_| !is_known(id)).unwrap_or(id);
        ids.push((id.to_owned(), Some(line)));
        Ok(())
    })?;
    Ok(ids)
}

/// The column that a header names most like an item's id, or else the first.
fn item_column(reader: &mut Reader, is_item: impl Fn(&str) -> bool) -> usize {
    let by_name = |row: &[String]| {
        let fit = |name: &String| {
            if plain_name(name) == "id" { Some(None) } else { item_fit(name).map(Some) }
        };
        let names = row.iter().zip(0..).filter(|_| !row.iter().any(|cell| is_item(cell)));
        names.filter_map(|(name, at)| Some((fit(name)?, at))).min().map(|(_, at)| at)
    };
    reader
        .take_header(|row, _| by_name(row).is_some())
        .and_then(|names| by_name(&names))
        .unwrap_or(0)
}
