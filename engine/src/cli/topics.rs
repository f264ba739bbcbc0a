//! The commands that read and write topics and history directly.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use super::args::{InputArgs, TailArgs};
use super::context::{self, Context};
use super::output::print;
use crate::app::{Registered, Screen};
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::input::{Reader, Start};
use crate::topic::{Block, Partitioner, Position, Role};
use crate::updates::UP;
use crate::{BadRecord, InputError, formats};

pub(super) fn set_up(context: &Context) -> Result<()> {
    let deployment = context.deployment()?;
    Role::ALL.into_iter().try_for_each(|role| {
        print(&format!("{}: {}\n", role.name(), deployment.address(role).set_up()?))
    })
}

pub(super) fn tail(context: &Context, args: &TailArgs) -> Result<()> {
    let deployment = context.deployment()?;
    let follow = |role| follow(&deployment, context.apps, role, args);
    match args.topic {
        Some(role) => follow(role),
        None if args.exit => follow(Role::Input).and_then(|()| follow(Role::Update)),
        None => std::thread::scope(|scope| {
            // Neither ends unless it fails, and a closed pipe is no failure.
            let end = |role| match follow(role) {
                Err(Error::Io { .. }) | Ok(()) => std::process::exit(0),
                Err(error) => crate::process::exit_with(&error),
            };
            scope.spawn(move || end(Role::Input));
            end(Role::Update)
        }),
    }
}

fn follow(
    deployment: &Arc<Deployment>,
    apps: &[Registered],
    role: Role,
    args: &TailArgs,
) -> Result<()> {
    let topic = deployment.topic(role)?;
    let end = topic.bounds()?.end;
    let mut position = if args.from_beginning { Position::default() } else { end.clone() };
    // Archiving trims the embedded log, so older input is read from history.
    if role == Role::Input && args.from_beginning && deployment.address(role).is_embedded() {
        let mut reader = Reader::open(deployment, position, Some(end.clone()))?;
        while let Some(block) = reader.next_until_end()? {
            show(&block, apps)?;
        }
        position = end.clone();
    }
    let mut cursor = topic.cursor(&position)?;
    while !(args.exit && position.covers(&end)) {
        if let Some(block) = cursor.poll(Duration::from_secs(1))? {
            position.advance(block.partition, block.end());
            show(&block, apps)?;
        }
    }
    Ok(())
}

fn show(block: &Block, apps: &[Registered]) -> Result<()> {
    let mut lines = Vec::new();
    for (key, message) in block.records() {
        let texts = str::from_utf8(key).ok().zip(str::from_utf8(message).ok());
        let up = texts.and_then(|(key, text)| apps.iter().find_map(|app| (app.as_up)(key, text)));
        let (key, message) =
            up.as_ref().map_or((key, message), |up| (UP.as_bytes(), up.as_bytes()));
        // Each message stays one line.
        let message =
            message.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte });
        lines.extend(key.iter().copied().chain([b'\t']).chain(message).chain([b'\n']));
    }
    std::io::stdout().write_all(&lines).map_err(Error::io("write the messages"))
}

/// Lines go as bytes, with no limit but the topic's: a model is one long line.
pub(super) fn input(context: &Context, args: &InputArgs) -> Result<()> {
    let deployment = context.deployment()?;
    let topic = deployment.topic(args.topic)?;
    let refuse = |error: InputError| error.in_file(args.input_file.display());
    let source = formats::unzipped(context::open(&args.input_file)?)
        .map_err(|error| refuse(InputError::new(error)))?;
    let mut source = BufReader::new(formats::decoded(source, context.unpacker()?.encoding));
    let (limit, partitions) =
        (topic.max_message_bytes().max(crate::MAX_LINE_BYTES), topic.partitions()?);
    let is_spread = args.keyed && partitions > 1;
    let partitioner = if is_spread { deployment.partitioner()? } else { Partitioner::Xxh3 };
    let fresh = || Vec::from_iter((0..partitions).map(|partition| Block::at(partition, 0)));
    let started_ms = crate::clock::now_ms();
    let (mut blocks, mut line, mut count) = (fresh(), Vec::new(), 0);
    while (&mut source)
        .take(limit as u64 + 2)
        .read_until(b'\n', &mut line)
        .map_err(|it| refuse(InputError::new(it)))?
        > 0
    {
        count += 1;
        let text = line
            .strip_suffix(b"\n")
            .map_or(&line[..], |text| text.strip_suffix(b"\r").unwrap_or(text));
        if text.len() > limit {
            return Err(refuse(InputError::at(
                count,
                format_args!("longer than the topic's limit of {limit} bytes"),
            ))
            .into());
        }
        let tab = text.iter().position(|&byte| byte == b'\t').filter(|_| args.keyed);
        let (key, message) = tab.map_or((&[][..], text), |tab| (&text[..tab], &text[tab + 1..]));
        // Lines without a key stay in order, in one partition.
        let block = &mut blocks[partitioner.partition(key, partitions) as usize];
        block.set_arrival(Some(started_ms));
        block.push(key, message);
        if block.size() >= Block::TARGET_BYTES {
            topic.append(std::mem::replace(&mut blocks, fresh()))?;
        }
        line.clear();
    }
    topic.append(blocks)?;
    tracing::info!("sent {count} messages to the {} topic", args.topic.name());
    Ok(())
}

pub(super) fn rejected(context: &Context) -> Result<()> {
    let (deployment, plugin) = (context.existing_deployment()?, context.plugin()?);
    let releases = deployment.models.releases()?;
    let manifest = releases.active().and_then(|entry| deployment.models.manifest(entry).ok());
    let mut screen =
        Screen::new(plugin.outlier_checks(), &manifest.unwrap_or_default().outlier_limits);
    let mut list = |block: Block| {
        let mut bad = Block::default();
        for message in block.values() {
            let text = str::from_utf8(message).map_err(|_| BadRecord::not_text());
            if let Err(cause) = text.and_then(|text| plugin.check(text, &mut screen)) {
                bad.push(cause.to_string().replace(char::is_control, " ").as_bytes(), message);
            }
        }
        show(&bad, &[])
    };
    let end = deployment.topic(Role::Input)?.bounds()?.end;
    let mut reader = Reader::open(&deployment, Position::default(), Some(end))?;
    for segment in reader.index().imports.iter().flat_map(|import| &import.segments) {
        segment.read(&deployment.history.segments)?.try_for_each(|block| list(block?))?;
    }
    std::iter::from_fn(|| reader.next_until_end().transpose()).try_for_each(|block| list(block?))
}

pub(super) fn import(context: &Context, data_dir: &str) -> Result<()> {
    let deployment = context.deployment()?;
    Start::read(&context.config)?.check_import(&deployment.history)?;
    let folder = deployment.store.elsewhere(data_dir)?;
    let is_part = |name: &&String| {
        name.rsplit('/').next().is_some_and(|file| file.starts_with("part-"))
            && !name.split('/').any(|it| it.starts_with(['_', '.']))
    };
    let names = folder.list()?;
    let (mut records, mut files, mut known) = (0, 0, 0);
    for name in names.iter().filter(is_part) {
        match deployment.history.import(&folder, name)? {
            Some(count) => (records, files) = (records + count, files + 1),
            None => known += 1,
        }
    }
    if files + known == 0 {
        return Err(InputError::new("it holds no part-* files; name Oryx's data-dir")
            .in_file(data_dir)
            .into());
    }
    print(&format!(
        "Imported {records} records from {files} files; {known} files were there already.\n"
    ))
}
