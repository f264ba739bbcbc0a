//! An ALS model in Oryx's forms: a PMML document of ids, and vectors as files or as `UP`s.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use engine::{AppError, ForeignParts};
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use operators::als::{Feedback, Objective, SparseRows};
use serde::Deserialize;

use super::checkpoint::Checkpoint;
use super::draft::{Draft, SideDraft};
use super::messages::{Side, VectorUpdate, check_vector, payloads};
use super::pmml_out::to_pmml;
use super::settings::{MAX_FEATURES, Recipe, Settings};
use crate::ids::Names;
use crate::pmml;

pub(super) fn export(
    checkpoint: &Checkpoint,
    folder: &Path,
    for_oryx: bool,
) -> Result<(), AppError> {
    // The document of a generation in shards does not list the users.
    let document = folder.join("model.pmml");
    let listed = |text: &str| text.contains(r#"<Extension name="XIDs""#);
    if !listed(&std::fs::read_to_string(&document)?) {
        let [users, items] = [&checkpoint.users, &checkpoint.items].map(|side| {
            let rows = side.ids.all().filter(|&row| side.vector(row).is_some());
            Names::from_iter(rows.map(|row| side.ids.name(row)))
        });
        std::fs::write(document, to_pmml(&checkpoint.recipe, Some(&users), &items, for_oryx))?;
    }
    for (name, side) in [("X", &checkpoint.users), ("Y", &checkpoint.items)] {
        let write = || {
            std::fs::create_dir_all(folder.join(name))?;
            let file = File::create(folder.join(name).join("part-00000.gz"))?;
            let mut out = BufWriter::new(GzEncoder::new(file, flate2::Compression::fast()));
            for (id, vector) in
                side.ids.all().filter_map(|row| Some((side.ids.name(row), side.vector(row)?)))
            {
                serde_json::to_writer(&mut out, &(id, vector))?;
                out.write_all(b"\n")?;
            }
            out.into_inner()?.finish().map(drop)
        };
        write().map_err(|error: std::io::Error| {
            AppError::new(format_args!("cannot write {}: {error}", folder.join(name).display()))
        })?;
    }
    Ok(())
}

/// Every item's vector, and then every user's.
pub(super) fn announce(
    checkpoint: &Checkpoint,
    with_known: bool,
    send: &mut dyn FnMut(&str) -> Result<(), AppError>,
) -> Result<(), AppError> {
    for (name, side) in [(Side::Y, &checkpoint.items), (Side::X, &checkpoint.users)] {
        for (row, vector) in side.ids.all().filter_map(|row| Some((row, side.vector(row)?))) {
            let known =
                side.pairs.row(row).columns.iter().filter(|_| with_known && name == Side::X);
            let known: Vec<_> = known.map(|&item| checkpoint.items.ids.name(item)).collect();
            payloads(name, side.ids.name(row), vector, &known)
                .iter()
                .try_for_each(|payload| send(payload))?;
        }
    }
    Ok(())
}

/// By id: the vector, and for a user the known items.
type Vectors = BTreeMap<String, (Option<Vec<f32>>, Vec<String>)>;

pub(super) fn import(
    settings: &Settings,
    model: &str,
    rest: ForeignParts,
) -> Result<Draft, AppError> {
    let document = pmml::parse(model)?;
    let extension = |name| {
        pmml::children(document.root_element(), "Extension")
            .find(|it| it.attribute("name") == Some(name))
    };
    let value = |name| extension(name).and_then(|it| it.attribute("value"));
    let real = |name, default| {
        value(name)
            .and_then(|it| it.parse().ok())
            .filter(|it: &f32| *it > 0.0 && it.is_finite())
            .unwrap_or(default)
    };
    let features = value("features")
        .and_then(|it| it.parse().ok())
        .filter(|it| (1..=MAX_FEATURES).contains(it));
    let (Some(features), Some(implicit)) =
        (features, value("implicit").and_then(|it| it.parse().ok()))
    else {
        return Err(AppError::new(format_args!(
            "an ALS model needs the extensions implicit and features, from 1 to {MAX_FEATURES}"
        )));
    };
    let feedback = if implicit {
        Feedback::Implicit { alpha: real("alpha", 1.0) }
    } else {
        Feedback::Explicit
    };
    let mut weighing = settings.weighing;
    weighing.implicit = implicit;
    let epsilon = (value("logStrength") == Some("true")).then(|| real("epsilon", 1e-5));
    let recipe = Recipe {
        features,
        objective: Objective { feedback, lambda: real("lambda", 0.0) },
        epsilon,
        weighing,
        has_strengths: false,
    };

    let listed = |name| {
        Vectors::from_iter(
            extension(name).into_iter().flat_map(pmml::list).map(|id| (id, Default::default())),
        )
    };
    let [users, mut items] = match rest {
        ForeignParts::Folder(folder) => {
            [read_folder(&folder.join("X"), features)?, read_folder(&folder.join("Y"), features)?]
        }
        ForeignParts::Updates(updates) => {
            read_updates([listed("XIDs"), listed("YIDs")], updates, features)?
        }
    };
    for known in users.values().flat_map(|(_, known)| known) {
        items.entry(known.clone()).or_default();
    }
    let side = |vectors: &Vectors| {
        let mut side = SideDraft::default();
        vectors.iter().for_each(|(id, (vector, _))| side.push(id, vector.as_deref(), features));
        side
    };
    let (item_ids, mut pairs) = (Vec::from_iter(items.keys()), SparseRows::starting_at(0, 0));
    let mut counts = vec![0.0_f64; items.len()];
    for (user, (_, known)) in (0..).zip(users.values()) {
        let rows = std::collections::BTreeSet::from_iter(
            known.iter().filter_map(|id| item_ids.binary_search(&id).ok()),
        );
        for item in rows {
            counts[item] += 1.0;
            pairs.push(user, item as u32, f32::NAN);
        }
    }
    let popularity = counts.into_iter().map(f64::log2).collect();
    let times = vec![0; pairs.flattened().columns.len()];
    pairs.extend_to(users.len() as u32);
    let (by_item, deleted) = (pairs.transposed(items.len()), Vec::new());
    let (users, items) = (side(&users), side(&items));
    Ok(Draft { recipe, users, items, by_user: pairs, by_item, times, deleted, popularity })
}

/// Takes `UP`s until every listed id has a vector.
fn read_updates(
    mut sides: [Vectors; 2],
    updates: &mut dyn Iterator<Item = String>,
    features: usize,
) -> Result<[Vectors; 2], AppError> {
    let mut awaited = sides[0].len() + sides[1].len();
    while awaited > 0 {
        let payload = updates.next().ok_or_else(|| {
            AppError::new(format_args!("the next model came while {awaited} vectors were awaited"))
        })?;
        // Those of the previous model may still be on their way.
        let Ok(VectorUpdate(side, id, vector, known)) = VectorUpdate::parse(&payload, features)
        else {
            continue;
        };
        if let Some(entry) = sides[side as usize].get_mut(&id) {
            awaited -= usize::from(entry.0.replace(vector).is_none());
            entry.1.extend(known.into_iter().filter(|_| side == Side::X));
        }
    }
    Ok(sides)
}

fn read_folder(folder: &Path, features: usize) -> Result<Vectors, AppError> {
    #[derive(Deserialize)]
    struct Line(String, Vec<f32>, #[serde(default)] Vec<String>);

    let failed = |path: &Path, cause: &dyn std::fmt::Display| {
        AppError::new(format_args!("{}: {cause}", path.display()))
    };
    let mut vectors = Vectors::new();
    for entry in folder.read_dir().map_err(|error| failed(folder, &error))? {
        let entry = entry?;
        // Hadoop leaves marks and checksums beside its files.
        if entry.file_name().to_string_lossy().starts_with(['_', '.']) {
            continue;
        }
        let (path, file) = (entry.path(), File::open(entry.path())?);
        let is_packed = path.extension().is_some_and(|it| it == "gz");
        let source: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        for (number, line) in (1..).zip(BufReader::new(source).lines()) {
            let at_line = |cause: &dyn std::fmt::Display| {
                failed(&path, &format_args!("line {number}: {cause}"))
            };
            let line = line.map_err(|error| at_line(&error))?;
            if !line.trim().is_empty() {
                let Line(id, vector, known) =
                    serde_json::from_str(line.trim_start_matches('\u{feff}'))
                        .map_err(|error| at_line(&error))?;
                check_vector(&vector, features).map_err(|error| at_line(&error))?;
                vectors.insert(id, (Some(vector), known));
            }
        }
    }
    Ok(vectors)
}
