//! Reads bytes as an app command reads a file, but with no folder: for property tests and fuzzing.

use std::io::Cursor;

use crate::app::{Registered, Screen};
use crate::config::{self, Origin, Sources};
use crate::formats::Unpacker;
use crate::{Config, FirstInput, InputError, Lines, Setting, Spool};

/// One app with its settings.
#[doc(hidden)]
pub struct Trial<'a> {
    app: &'a Registered,
    config: Config,
}

impl<'a> Trial<'a> {
    pub(super) fn new(apps: &'a [Registered], name: &str, settings: &[(&str, &str)]) -> Self {
        let options =
            settings.iter().map(|&(key, value)| (key.into(), Setting::Text(value.into())));
        let (remembered, file, defines) = Default::default();
        let sources = Sources { remembered, file, defines, options: options.collect() };
        let config = config::load(&sources, &Vec::from_iter(apps.iter().map(|app| &app.info)));
        let app = apps.iter().find(|app| app.info.name == name);
        Self {
            app: app.expect("the app is added"),
            config: config.expect("the settings are known"),
        }
    }

    /// The messages of a file or, if it `is_notes`, a catalogue; or else why it is refused.
    ///
    /// # Panics
    /// If the app cannot parse a message that it made.
    pub fn read(
        &self,
        bytes: &[u8],
        is_notes: bool,
        columns: Option<&str>,
    ) -> Result<Vec<String>, String> {
        let each = |visit: &mut dyn FnMut(&mut Lines) -> Result<(), InputError>| {
            let unpacker = Unpacker::new(&self.config, std::env::temp_dir());
            let outcome = unpacker.map_err(InputError::new).and_then(|mut unpacker| {
                unpacker.each(Cursor::new(bytes), None, &mut |_, lines| visit(lines))
            });
            outcome.map_err(|error| error.to_string())
        };
        let mut config = self.config.clone();
        each(&mut |lines| {
            let inferred =
                (self.app.infer)(&config, FirstInput::File(lines)).map_err(InputError::new)?;
            config.overlay(&inferred.settings, &Origin::Inferred);
            Ok(())
        })?;
        let plugin = (self.app.configure)(&config).map_err(|error| error.to_string())?;
        let mut spool = Spool::new(std::env::temp_dir());
        spool.set_now(1);
        each(&mut |lines| {
            lines.columns = columns.map(String::from);
            lines.show = Some(Box::new(|_, _| true));
            if is_notes {
                plugin.read_notes(lines, &mut spool)
            } else {
                plugin.read(lines, &mut spool)
            }
        })?;

        let (mut messages, mut screen) = (Vec::new(), Screen::new(Vec::new(), &Default::default()));
        for block in spool.into_blocks().map_err(|error| error.to_string())? {
            for message in block.map_err(|error| error.to_string())?.texts() {
                let message = message.expect("a message is text");
                let checked = if is_notes { Ok(()) } else { plugin.check(message, &mut screen) };
                assert_eq!(checked, Ok(()), "{message:?}");
                messages.push(message.to_owned());
            }
        }
        Ok(messages)
    }
}
