//! The counts that a server answers from, and its routes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use engine::{
    ApiError, App, AppError, BadRecord, Generation, Lines, Method, Model, Reply, Request, Route,
    Served, Shape, Spool, Summary, path_segment, table,
};
use hashbrown::HashMap;
use serde_json::{Map, json};

use super::Wordcount;
use super::checkpoint::Lexicon;

/// A generation's counts, under those that the speed layer has changed.
#[derive(Clone)]
pub struct Counts {
    built: Lexicon,
    changed: HashMap<String, u32>,
}

impl Counts {
    /// A word that shares no line with another has no count.
    fn get(&self, word: &str) -> Option<u32> {
        let built = || Some(self.built.count(self.built.words.find(word)?));
        self.changed.get(word).copied().or_else(built).filter(|&count| count > 0)
    }

    fn all(&self) -> BTreeMap<&str, u32> {
        let built = self
            .built
            .words
            .all()
            .map(|word| (self.built.words.name(word), self.built.count(word)));
        let mut all: BTreeMap<_, _> = built.collect();
        all.extend(self.changed.iter().map(|(word, &count)| (word.as_str(), count)));
        all.retain(|_, count| *count > 0);
        all
    }
}

impl Model<Wordcount> for Counts {
    type Notes = ();

    fn load(_app: &Wordcount, generation: &Generation) -> Result<Self, AppError> {
        Ok(Self { built: Lexicon::open(generation)?, changed: HashMap::new() })
    }

    fn apply(&mut self, _key: &str, payload: &str) -> Result<(), BadRecord> {
        // The word may hold commas; the count cannot.
        let update =
            payload.rsplit_once(',').and_then(|(word, count)| Some((word, count.parse().ok()?)));
        let (word, count) = update.ok_or_else(|| BadRecord::new("an update must be word,count"))?;
        self.changed.entry_ref(word).insert(count);
        Ok(())
    }

    fn routes() -> Vec<Route<Wordcount>> {
        let map = Shape::Custom(r#"{"type":"object","additionalProperties":{"type":"integer"}}"#);
        let integer = Shape::Custom(r#"{"type":"integer"}"#);
        vec![
            Route::upload("/add", "Add lines of text"),
            Route::write(Method::Post, "/add/{line}", "Add one line of text", add_line),
            Route::query(Method::Get, "/distinct", "Every word's count", map, all_counts),
            Route::query(Method::Get, "/distinct/{word}", "One word's count", integer, one_count),
        ]
    }

    fn summary(&self, _app: &Wordcount, _notes: &()) -> Summary {
        let counts = self.all();
        let mut ranked = Vec::from_iter(&counts);
        ranked.sort_by_key(|&(_, count)| Reverse(count));
        let rows =
            ranked.iter().take(10).map(|(word, count)| vec![word.to_string(), count.to_string()]);
        let text = format!(
            "{} words; these share a line with the most others:\n{}",
            counts.len(),
            table(&["word", "distinct words"], rows)
        );
        let typical = ranked.iter().step_by(ranked.len() / 200 + 1);
        // A client would resolve a segment of dots as part of the path.
        let typical = typical.filter(|(word, _)| !matches!(**word, "." | ".."));
        let queries =
            typical.map(|(word, _)| format!("/distinct/{}", path_segment(word))).collect();
        let words: Vec<&str> = ranked.iter().take(4_000).map(|(word, _)| **word).collect();
        let line = |first: usize| {
            Vec::from_iter((0..6).map(|nth| words[(first + nth * nth * 37) % words.len()]))
                .join(" ")
        };
        let events = (0..words.len()).step_by(4).map(line).collect();
        Summary {
            text,
            fields: Map::from_iter([("counts".into(), json!(counts))]),
            queries,
            events,
        }
    }
}

fn add_line(app: &Wordcount, request: &Request, spool: &mut Spool) -> Result<(), ApiError> {
    Ok(app.read(&mut Lines::from_bytes(request.segments()[0].as_bytes()), spool)?)
}

fn all_counts(served: &Served<Wordcount>, _request: &Request) -> Result<Reply, ApiError> {
    let counts = served.model()?.all();
    let entries: Vec<_> = counts.iter().map(|(word, count)| format!("{word}={count}")).collect();
    Ok(Reply::custom(json!(counts), format!("{{{}}}\n", entries.join(", "))))
}

fn one_count(served: &Served<Wordcount>, request: &Request) -> Result<Reply, ApiError> {
    let word = &request.segments()[0];
    // Oryx's clients expect 400 here, not 404.
    let unknown =
        || ApiError::bad_request(format_args!("no line holds {word:?} with another word"));
    let count = served.model()?.get(word).ok_or_else(unknown)?;
    Ok(Reply::custom(json!(count), format!("{count}\n")))
}
