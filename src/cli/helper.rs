//! The editor and the askpass program that git is given under `:AgentGit`.

use std::{
    io,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use bstr::{BString, ByteVec};

use super::launch;
use crate::{
    id::Id,
    job::JOB_VARIABLE,
    rpc::{ClientKind, git::GitPrompt, request::AskForGit},
};

pub async fn edit(file: PathBuf) -> Result<ExitCode> {
    ask(GitPrompt::Edit { file: Vec::from_path_lossy(&std::path::absolute(file)?).into_owned().into() })
        .await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn secret(prompt: String) -> Result<ExitCode> {
    let secret = ask(GitPrompt::Secret { prompt }).await?;
    io::stdout().write_all(&[secret.as_slice(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

async fn ask(prompt: GitPrompt) -> Result<BString> {
    let job =
        std::env::var_os(JOB_VARIABLE).and_then(|dir| Id::parse(Path::new(&dir).file_name()?.to_str()?));
    let request = AskForGit { job: job.context("this is for git to run, under :AgentGit")?, prompt };
    launch::connect(ClientKind::Script).await?.call(request).await?.context("cancelled")
}
