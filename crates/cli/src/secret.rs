//! Secrets have no flags of their own, since every user of the machine can read those.

use std::path::Path;
use std::{env, fs};

use crate::sql;

/// From a file if one is named, or else from an environment variable.
pub(crate) fn read(
    file: Option<&Path>,
    variable: &str,
    what: &str,
) -> Result<Option<String>, String> {
    let (secret, origin) = match (file, env::var(variable)) {
        (Some(path), _) => {
            let text = sql::read_text(
                &fs::read(path)
                    .map_err(|cause| format!("cannot read {}: {cause}", path.display()))?,
            );
            let text = text.map_err(|cause| format!("{}: {cause}", path.display()))?;
            (
                text.lines()
                    .filter(|own| !own.trim().is_empty())
                    .collect::<Vec<_>>()
                    .join("\n"),
                path.display().to_string(),
            )
        }
        (None, Ok(secret)) => (secret, variable.to_owned()),
        (None, Err(env::VarError::NotPresent)) => return Ok(None),
        (None, Err(_)) => return Err(format!("{variable} is not valid UTF-8")),
    };
    match secret.is_empty() || secret.contains('\n') {
        true => Err(format!("{origin} must hold {what}, as one line")),
        false => Ok(Some(secret)),
    }
}
