//! Keeps a result within the bound for a command's output, by saving the whole of it, and whatever is not text,
//! where the agent may read it unasked.

use std::{fs, io, path::PathBuf, time::Duration};

use bytesize::ByteSize;

use crate::{
    agent::{Agent, Call},
    config::Config,
    files::image,
    id::Id,
    journal::ToolOutput,
    mcp::{Blob, Contents},
    sandbox::Place,
    storage, text,
};

#[derive(Clone)]
pub struct Outputs {
    place: Place,
    limit: usize,
    keep: Duration,
}

impl Outputs {
    pub fn of(call: &Call) -> Self {
        Self::new(&call.agent, &call.agent_env.config)
    }

    pub fn new(agent: &Agent, config: &Config) -> Self {
        let place = Place::of(&agent.header.project, &config.state);
        Self { place, limit: config.jobs.output.0 as usize, keep: config.jobs.keep.0 }
    }

    /// The first image is shown to the model as one. Providers take none with an error.
    pub async fn with_image(&self, mut contents: Contents) -> ToolOutput {
        let first = contents.blobs.iter().position(|blob| image::is_image(&blob.bytes) && !contents.is_error);
        let mut shown = None;
        if let Some((index, bytes)) = first.map(|index| (index, contents.blobs[index].bytes.clone()))
            && let Ok((image, _)) = image::prepare(|| Ok(bytes)).await
        {
            contents.blobs.remove(index);
            contents.add_text("(The image follows.)");
            shown = Some(image);
        }
        ToolOutput { image: shown, ..self.as_text(contents) }
    }

    pub fn as_text(&self, Contents { text, blobs, is_error }: Contents) -> ToolOutput {
        let parts = [self.bound(text)].into_iter().chain(blobs.iter().map(|blob| self.describe(blob)));
        let text = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
        ToolOutput { is_error, ..ToolOutput::text(text) }
    }

    /// The file that shows the progress of a piece of work.
    pub fn log(&self, work: &Id) -> PathBuf {
        self.place.outputs().join(format!("{work}.log"))
    }

    /// Makes room for a new file, by removing those that are older than a job's log may be.
    pub fn prepare(&self) -> io::Result<()> {
        self.place.create()?;
        for file in fs::read_dir(self.place.outputs())?.flatten() {
            if file
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().ok() > Some(self.keep))
            {
                let _ = fs::remove_file(file.path());
            }
        }
        Ok(())
    }

    fn bound(&self, whole: String) -> String {
        if whole.len() <= self.limit {
            return whole;
        }
        let start = text::head(&whole, self.limit);
        let start = start
            .rsplit_once('\n')
            .map(|(lines, _)| lines)
            .filter(|it| it.len() > self.limit / 2)
            .unwrap_or(start);
        let (size, next) = (
            ByteSize(whole.len() as u64),
            whole.bytes().take(start.len() + 1).filter(|it| *it == b'\n').count() + 1,
        );
        format!(
            "{start}\n[Cut here; it goes on in line {next}. All {size} {}]",
            self.save("txt", whole.as_bytes())
        )
    }

    fn describe(&self, Blob { media_type, bytes }: &Blob) -> String {
        let subtype = media_type.rsplit('/').next().and_then(|it| it.split([';', '+']).next());
        let extension = subtype.filter(|it| it.len() <= 5 && it.chars().all(|c| c.is_ascii_alphanumeric()));
        let (kind, size) = (text::headline(media_type, 80), ByteSize(bytes.len() as u64));
        format!("[{size} of {kind} {}]", self.save(extension.unwrap_or("bin"), bytes))
    }

    /// Returns the end of a sentence that says where the bytes are.
    fn save(&self, extension: &str, bytes: &[u8]) -> String {
        let file = self.place.outputs().join(format!("{}.{extension}", storage::fingerprint(bytes)));
        match self.prepare().and_then(|()| storage::save(&file, bytes)) {
            Ok(()) => format!("are in {}", file.display()),
            Err(error) => format!("could not be saved: {error}"),
        }
    }
}
