//! `gemsbok models`.

use serde_json::Value;

use super::args::ModelsCommand;
use super::context::Context;
use super::output::print;
use crate::announce::announce;
use crate::deployment::Deployment;
use crate::error::{Error, Result};
use crate::models::{self, Opened, Opening, Releases};
use crate::topic::Role;
use crate::{FirstInput, tuning};

pub(super) fn run(mut context: Context, command: ModelsCommand, as_json: bool) -> Result<()> {
    if let ModelsCommand::Import { path } = &command {
        let (model, folder) = models::read_model(path)?;
        context.infer(FirstInput::Model(&model)).map_err(|error| error.in_file(path.display()))?;
        let (plugin, deployment) = (context.plugin()?, context.deployment()?);
        let end = deployment.topic(Role::Input)?.bounds()?.end;
        let imports = deployment.history.index()?.imports.len();
        let id = models::import(&deployment.models, &*plugin, &model, &folder, end, imports)?;
        context.remember()?;
        announce(&deployment, &*plugin, context.config.oryx_mode())?;
        return print(&format!("Imported generation {id}.\n"));
    }
    let deployment = context.existing_deployment()?;
    let activate = |change: &mut dyn FnMut(&mut Releases) -> Result<()>| {
        let plugin = context.plugin()?;
        let releases = deployment.models.update(change)?;
        announce(&deployment, &*plugin, context.config.oryx_mode())?;
        let until = if releases.held { ", until `models release`" } else { "" };
        print(&format!(
            "Generation {} is to be served{until}.\n",
            releases.active.ok_or_else(no_model)?
        ))
    };
    match command {
        ModelsCommand::List => print(&list(&deployment.models.releases()?, as_json)),
        ModelsCommand::Show { id } => {
            let releases = deployment.models.releases()?;
            let fields = deployment
                .models
                .describe_fully(&releases, id.or(releases.active).ok_or_else(no_model)?)?;
            print(&if as_json { format!("{fields}\n") } else { format!("{fields:#}\n") })
        }
        ModelsCommand::Rollback { id } => activate(&mut |releases| models::roll_back(releases, id)),
        ModelsCommand::Release => activate(&mut models::release),
        ModelsCommand::Export { folder } => {
            let opened = served(&deployment)?;
            models::export(&*context.plugin()?, &opened, &folder)?;
            print(&format!("Exported generation {} to {}.\n", opened.entry.id, folder.display()))
        }
        ModelsCommand::Import { .. } => unreachable!("it was handled above"),
    }
}

fn no_model() -> Error {
    Error::Refused("there is no generation yet; build one, or name another --dir".into())
}

pub(super) fn served(deployment: &Deployment) -> Result<Opened> {
    deployment.models.open_active(Opening::Whole)?.map(|(_, opened)| opened).ok_or_else(no_model)
}

fn list(releases: &Releases, as_json: bool) -> String {
    let entries: Vec<Value> =
        releases.entries.iter().map(|entry| releases.describe(entry)).collect();
    if as_json {
        return format!("{}\n", Value::from(entries));
    }
    let columns = ["id", "state", "created", "records", "bytes", "params", "evaluation"];
    let cell = |value: &Value| match value.as_object() {
        None => tuning::cell(Some(value)),
        Some(fields) => {
            let figures = fields.iter().filter(|(name, value)| {
                !value.is_object() && !["note", "chosen_by"].contains(&name.as_str())
            });
            Vec::from_iter(
                figures.map(|(name, value)| format!("{name}={}", tuning::cell(Some(value)))),
            )
            .join(" ")
        }
    };
    crate::table(
        &columns,
        entries.iter().map(|entry| columns.map(|column| cell(&entry[column])).into()),
    )
}
