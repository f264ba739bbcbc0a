//! `--serve` with no file, for an app that learns its columns from one. The command itself serves
//! the console until a file is uploaded, and reads that as if it had been named.

use std::io::Seek;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use super::args::{AppArgs, Options};
use super::context::Context;
use super::ingest::{Ingested, Inputs, ingest};
use super::source::Source;
use super::waiting::{Upload, Waiting};
use crate::config::Origin;
use crate::error::{Error, Result};
use crate::serving::URL_FILE;
use crate::{ApiError, InputError, Request, Setting, http, process};

const STOP_CHECK: Duration = Duration::from_millis(250);

/// Whether the app cannot start without a file, and a server could take one.
pub(super) fn is_awaited(context: &Context, options: &Options, args: &AppArgs) -> Result<bool> {
    let has_input = !args.files.is_empty() || args.items.is_some();
    Ok(args.serve
        && !has_input
        && options.membership()?.hosts.is_empty()
        && !http::Settings::read(&context.config)?.read_only
        && (context.app()?.configure)(&context.config).is_err_and(|it| it.awaits_input))
}

/// Serves until a file is stored, and leaves in `context` the settings that came of it.
pub(super) fn receive(
    context: &mut Context,
    options: &Options,
    args: &AppArgs,
) -> Result<Ingested> {
    context.check(options)?;
    let (server, dir) =
        (http::Server::bind(http::Settings::read(&context.config)?)?, context.dir.clone());
    let (port, (sender, uploads)) = (server.port(), channel());
    let service = Arc::new(Waiting::new(context.app()?.info.clone(), sender));
    tracing::info!(
        "serving at {}/; the columns are not known yet, so upload the first file there",
        server.url()
    );
    _ = std::fs::write(dir.join(URL_FILE), server.url() + "\n");
    let runtime =
        tokio::runtime::Runtime::new().map_err(Error::io("start the server's threads"))?;
    let serving = runtime.spawn(server.run(service.clone(), dir));
    let ingested = take_uploads(uploads, context, options, args);
    service.finish();
    runtime.block_on(serving).map_err(Error::usage)??;
    // The open page must find the serving layer at the same address, also after `--port 0`.
    let ports = ["serving.api.port", "serving.api.secure-port"];
    let ports = ports.map(|key| (key.to_owned(), Setting::Text(port.to_string())));
    context.config.overlay(&ports.into(), &Origin::CommandLine);
    ingested.ok_or(Error::Interrupted)
}

fn take_uploads(
    uploads: Receiver<Upload>,
    context: &mut Context,
    options: &Options,
    args: &AppArgs,
) -> Option<Ingested> {
    while !process::is_stopping() {
        let (request, reply) = match uploads.recv_timeout(STOP_CHECK) {
            Ok(upload) => upload,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        };
        match store(&request, context, options, args) {
            Ok(ingested) => {
                _ = reply.send(Ok(ingested.records));
                return Some(ingested);
            }
            Err(error @ (Error::Config(_) | Error::App(_))) => {
                _ = reply.send(Err(ApiError::bad_request(error)));
            }
            Err(error) => _ = reply.send(Err(error.into())),
        }
    }
    None
}

fn store(
    request: &Request,
    context: &mut Context,
    options: &Options,
    args: &AppArgs,
) -> Result<Ingested> {
    let given = |name, otherwise: &Option<String>| {
        request.values(name).find(|it| !it.is_empty()).map(String::from).or(otherwise.clone())
    };
    let options = &Options {
        target: given("target", &options.target),
        ignore: given("ignore", &options.ignore),
        categorical: given("categorical", &options.categorical),
        ..options.clone()
    };
    // What is inferred from a refused file must not stay.
    let mut fresh = Context::open(context.apps, options, Some(context.app()?.info.name), false)?;
    let mut inputs = Inputs::open(&fresh, options, args)?;
    for (mut part, unpacker) in request.take_parts() {
        part.bytes.rewind().map_err(InputError::disk)?;
        let name = crate::text::printable(part.name.as_deref().unwrap_or("the upload")).to_string();
        inputs.files.push(Source::copy(name, part.bytes, &fresh.dir)?.unpacked_by(unpacker));
    }
    let ingested = ingest(&mut fresh, &inputs, args)?;
    *context = fresh;
    Ok(ingested)
}
