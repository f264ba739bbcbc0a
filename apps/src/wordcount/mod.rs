//! For each word, the number of distinct other words that share a line with it.

mod batch;
mod checkpoint;
mod files;
mod record;
mod serving;
mod speed;
mod text;

use std::collections::BTreeMap;

use engine::{
    App, AppError, AppInfo, Artifacts, BadRecord, Config, ConfigError, ForeignParts, InputError,
    Lines, Spool,
};

/// The wordcount app. It has no settings.
pub struct Wordcount;

impl App for Wordcount {
    const INFO: AppInfo = {
        let about = "Count, for each word, the distinct words that share a line with it";
        let mut info = AppInfo::new("wordcount", about, include_str!("sample.txt"));
        info.starts_empty = true;
        info.console = include_str!("panel.js");
        info.oryx_classes = &[
            "com.cloudera.oryx.example.batch.ExampleBatchLayerUpdate",
            "com.cloudera.oryx.example.batch.ExampleScalaBatchLayerUpdate",
            "com.cloudera.oryx.example.speed.ExampleSpeedModelManager",
            "com.cloudera.oryx.example.speed.ExampleScalaSpeedModelManager",
            "com.cloudera.oryx.example.serving.ExampleServingModelManager",
            "com.cloudera.oryx.example.serving.ExampleScalaServingModelManager",
        ];
        info
    };
    type Record<'a> = record::Words<'a>;
    type Trainer = batch::Counter;
    type Speed = engine::Streaming<speed::LiveCounter>;
    type Model = serving::Counts;

    fn configure(_config: &Config) -> Result<Self, ConfigError> {
        Ok(Self)
    }

    fn parse<'a>(&self, message: &'a str) -> Result<Self::Record<'a>, BadRecord> {
        record::Words::parse(message)
    }

    fn read(&self, lines: &mut Lines, spool: &mut Spool) -> Result<(), InputError> {
        files::read(lines, spool)
    }

    fn import(&self, model: &str, _: ForeignParts, out: &mut Artifacts) -> Result<(), AppError> {
        let counts: BTreeMap<String, u32> = serde_json::from_str(model).map_err(|error| {
            AppError::new(format_args!(
                "a wordcount model is one JSON object from word to count: {error}"
            ))
        })?;
        let words = counts.keys().map(String::as_str).collect();
        checkpoint::write_without_pairs(out, &words, &Vec::from_iter(counts.into_values()))
    }
}
