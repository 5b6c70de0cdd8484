//! Getting a model: the offer that a first run makes, and `rouse models`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use strum::VariantNames;

use super::{login, output, remark, run::one_of};
use crate::{
    config::{Accounts, CHATGPT, Config, SERVER, WELL_KNOWN, paths},
    model::{
        Model, SUGGESTED_LOCAL, default_model,
        listing::{self, Offer},
    },
    protocol::{Environment, Thinking},
    text,
};

#[derive(Args)]
pub struct Options {
    /// Make this provider/model the one for new conversations
    model: Option<String>,
    /// And this thinking level
    #[arg(long, value_name = "LEVEL", value_parser = one_of::<Thinking>())]
    thinking: Option<Thinking>,
    /// Make the OpenAI-compatible server at this address the provider named `server`
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Print an array of objects
    #[arg(long)]
    json: bool,
}

pub async fn models(options: Options) -> Result<ExitCode> {
    let env = Environment::current();
    if let Some(url) = options.server {
        use_server(&Config::load(&env)?, &url).await?;
    }
    let config = Config::load(&env)?;
    if options.model.is_some() || options.thinking.is_some() {
        return remember(&config, options.model, options.thinking).await.map(|()| ExitCode::SUCCESS);
    }

    let (offers, problems) = listing::offers(&config, &env).await;
    problems.iter().for_each(|problem| remark(problem));
    if options.json {
        output(&serde_json::to_string(&offers)?)?;
    } else if offers.is_empty() {
        default_model(&config, &env)?;
    } else if io::stdin().is_terminal() && io::stdout().is_terminal() {
        let model = &offers[pick("Model", &table(&offers))?].model;
        let level = Thinking::VARIANTS[pick("Thinking level", Thinking::VARIANTS)?].parse()?;
        remember(&config, Some(model.clone()), Some(level)).await?;
    } else {
        output(&table(&offers).join("\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn table(offers: &[Offer]) -> Vec<String> {
    let widest = offers.iter().map(|offer| offer.model.len()).max().unwrap_or(0);
    let row = |offer: &Offer| {
        let context = offer.context.map(|tokens| format!("{}k", tokens / 1000)).unwrap_or_default();
        let price =
            offer.input.zip(offer.output).map(|(input, output)| format!("${input:.2} in, ${output:.2} out"));
        text::defuse(
            format!("{:<widest$}  {context:>6}  {}", offer.model, price.unwrap_or_default()).trim_end(),
        )
    };
    offers.iter().map(row).collect()
}

async fn remember(config: &Config, model: Option<String>, thinking: Option<Thinking>) -> Result<()> {
    let env = Environment::current();
    let mut model = model;
    if let Some(name) = &mut model {
        let found = Model::find(config, name)?;
        found.check_key(&env)?;
        // A file must still be found from another directory.
        if found.is_local_file() {
            let file = paths::expand(&found.id, &std::env::current_dir()?, &env);
            ensure!(file.is_file(), "there is no file {}", file.display());
            *name = format!("local/{}", file.display());
        }
        if config.model().is_some_and(|configured| configured != name) {
            remark(&format!(
                "`model` in {} still comes first for new conversations.",
                config.file().display()
            ));
        }
    }
    Accounts::change(&config.state, |accounts| {
        accounts.model = model.or(accounts.model.take());
        accounts.thinking = thinking.or(accounts.thinking);
    })
    .await
}

/// Remembers a server only if it answers with some models, and returns those.
async fn use_server(config: &Config, address: &str) -> Result<Vec<Offer>> {
    let scheme = if address.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}", address.trim_end_matches('/'));
    let url = if url.matches('/').count() > 2 { url } else { format!("{url}/v1") };
    let env = Environment::current();
    let mut trial = Config::load(&env)?;
    trial.accounts.server = Some(url.clone());
    let offers = listing::own_list(SERVER, &trial, &env).await.with_context(|| url.clone())?;
    ensure!(!offers.is_empty(), "{url} has no models");
    Accounts::change(&config.state, |accounts| accounts.server = Some(url)).await?;
    Ok(offers)
}

/// The four ways to a model. Whichever is taken is remembered.
pub async fn offer(config: &Config) -> Result<()> {
    let ways = ["Sign in with ChatGPT", "Enter an API key", "Use a local server", "Run a local model"];
    let model = match pick("rouse needs a model", &ways)? {
        0 => return login::chatgpt(config).await,
        1 => {
            let hosted =
                WELL_KNOWN.iter().filter(|known| known.default_model.is_some() && known.name != CHATGPT);
            let providers: Vec<&str> = hosted.map(|known| known.name).collect();
            let provider = providers[pick("Provider", &providers)?];
            return login::save_key(config, provider, &rpassword::prompt_password("API key: ")?).await;
        }
        2 => {
            let offers = use_server(config, &ask("Its address", "http://localhost:11434/v1")?).await?;
            offers[pick("Model", &table(&offers))?].model.clone()
        }
        _ => {
            let (repository, size) = SUGGESTED_LOCAL;
            remark(&format!(
                "The suggested model is a download of {size}. It needs llama.cpp's llama-server."
            ));
            format!("local/{}", ask("A GGUF file or Hugging Face repository", repository)?)
        }
    };
    remember(&Config::load(&Environment::current())?, Some(model), None).await
}

fn pick(title: &str, choices: &[impl AsRef<str>]) -> Result<usize> {
    remark(&format!("{title}:"));
    choices.iter().zip(1..).for_each(|(choice, number)| remark(&format!("{number:>3}. {}", choice.as_ref())));
    loop {
        let answer = ask("Number, or Enter to leave", "")?;
        ensure!(!answer.is_empty(), "nothing was chosen");
        if let Some(number) = answer.parse().ok().filter(|number| (1..=choices.len()).contains(number)) {
            return Ok(number - 1);
        }
    }
}

/// Asks at the terminal itself, since standard input may have been the prompt.
fn ask(question: &str, default: &str) -> Result<String> {
    let terminal = File::open("/dev/tty").context("this needs a terminal; see `rouse login --help`")?;
    let shown = if default.is_empty() { String::new() } else { format!(" [{default}]") };
    write!(io::stderr(), "{question}{shown}: ")?;
    let mut answer = String::new();
    BufReader::new(terminal).read_line(&mut answer)?;
    Ok(Some(answer.trim()).filter(|answer| !answer.is_empty()).unwrap_or(default).to_owned())
}
