//! `gemsbok keys`. It works on the control topic, so every running server follows.

use super::args::KeysCommand;
use super::context::Context;
use super::output::{print, refused};
use crate::control::{self, Change};
use crate::error::Result;

pub(super) fn run(context: &Context, command: KeysCommand, as_json: bool) -> Result<()> {
    let deployment = context.existing_deployment()?;
    let keys = control::read_state(&deployment, u64::MAX)?.definitions.into_inner().keys;
    match command {
        KeysCommand::Create { name, scope } => {
            let (key, secret) = keys.create(&name, scope).map_err(refused)?;
            let mut shown = key.describe(&name);
            control::store(&deployment, &[Change::Key(name, Some(key.into()))])?;
            tracing::info!(
                "the key is shown only this once; it counts on servers that have a bearer-token or a password"
            );
            shown["key"] = secret.as_str().into();
            print(&if as_json { format!("{shown}\n") } else { secret + "\n" })
        }
        KeysCommand::List if as_json => print(&format!("{}\n", serde_json::json!(keys.describe()))),
        KeysCommand::List => print(&crate::table(&["name", "scopes", "created"], keys.rows())),
        KeysCommand::Revoke { name } => {
            keys.check_known(&name).map_err(refused)?;
            control::store(&deployment, &[Change::Key(name.clone(), None)])?;
            print(&format!("Revoked {name}.\n"))
        }
    }
}
