//! A request's bytes.
//!
//! Each request repeats the one before it, so the start of a conversation is encoded once, in blocks, and only its
//! end afresh. A block ends where a round begins, because no format's encoding reaches across that point.

use std::{convert::Infallible, mem, ops::Range};

use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt, channel::mpsc, stream};
use serde_json::{Value, json};

use super::{Draft, Encoded, items, search};
use crate::provider::Exchange;

const SMALLEST_BLOCK: usize = 32 << 10;
/// The bytes that are kept, which is more than the text of a million tokens. Blocks past this are encoded
/// again as the connection takes them, so that a conversation full of images is not held twice.
const MOST_KEPT: usize = 6 << 20;
/// The last rounds are in no block, because the marks for the prompt cache move along them.
const OPEN_ROUNDS: usize = 2;

/// The start of a conversation, as earlier requests encoded it.
#[derive(Default)]
pub struct Encoding {
    /// Everything besides the conversation that the blocks' bytes depend on.
    form: Value,
    blocks: Vec<Block>,
    /// The old rounds after the last block, which are too few to make one.
    rest: Rest,
}

#[derive(Default)]
struct Rest {
    parts: usize,
    bytes: Vec<u8>,
}

struct Block {
    parts: Range<usize>,
    /// Where its bytes lie among those of all the blocks.
    span: Range<usize>,
    bytes: Option<Bytes>,
}

/// What the HTTP client sends.
pub struct Body<S> {
    pub length: usize,
    pub pieces: S,
}

impl Encoding {
    /// Forgets what may have changed, given that so many parts of the conversation are the same. A block also
    /// rests on the part after it, which must still begin a round.
    pub fn keep(&mut self, parts: usize) {
        if self.blocked() + self.rest.parts >= parts {
            self.rest = Rest::default();
        }
        self.blocks.retain(|block| block.parts.end < parts);
    }

    /// How many parts the blocks hold.
    fn blocked(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.parts.end)
    }

    /// The body of the request, and a future that must be polled until the body has been sent.
    pub fn body<'a>(
        &'a mut self,
        draft: &'a Draft<'_>,
        encoded: &Encoded,
    ) -> (Body<impl Stream<Item = Result<Bytes, Infallible>> + use<>>, impl Future<Output = ()> + use<'a>)
    {
        let mut head = encoded.fields.to_string().into_bytes();
        head.pop();
        head.extend(format!(r#","{}":["#, encoded.list).bytes());
        write(&mut head, &encoded.opening);
        let mut tail = self.advance(draft);
        if tail.is_empty() { &mut head } else { &mut tail }.pop_if(|byte| *byte == b',');
        tail.extend(b"]}");

        let length = head.len() + self.blocks.last().map_or(0, |block| block.span.end) + tail.len();
        let kept: Vec<Bytes> = self.blocks.iter().map_while(|block| block.bytes.clone()).collect();
        let unkept = &self.blocks[kept.len()..];
        let (mut sender, receiver) = mpsc::channel(0);
        let feed = async move {
            for block in unkept {
                let mut bytes = Vec::with_capacity(block.span.len());
                write(&mut bytes, &items(draft, block.parts.clone()));
                if sender.send(bytes.into()).await.is_err() {
                    break;
                }
            }
        };
        let pieces = stream::iter([head.into()].into_iter().chain(kept))
            .chain(receiver.take(unkept.len()))
            .chain(stream::iter([tail.into()]));
        (Body { length, pieces: pieces.map(Ok) }, feed)
    }

    /// Makes blocks of the rounds that have become old enough, and returns the bytes of the rest.
    fn advance(&mut self, draft: &Draft) -> Vec<u8> {
        let (model, prompt, parts) = (draft.model, &draft.prompt, draft.prompt.conversation.parts());
        let grammars = Vec::from_iter(prompt.tools.iter().map(|tool| tool.grammar.map(|_| &tool.name)));
        let api = format!("{:?}", model.provider.api);
        let form = json!([model.name, api, draft.dialect, prompt.may_search, grammars]);
        let is_same_form = self.form == form;
        self.form = form;
        let begins_round = |at: &usize| prompt.conversation.exchanges(*at..at + 1).iter().any(begins_round);
        let open = (1..parts).rev().filter(begins_round).nth(OPEN_ROUNDS - 1).unwrap_or(0);
        self.keep(if is_same_form { open + 1 } else { 0 });

        let mut written = self.blocked() + self.rest.parts;
        for end in (written + 1..=open).filter(begins_round) {
            write(&mut self.rest.bytes, &items(draft, written..end));
            self.rest.parts += end - mem::replace(&mut written, end);
            if self.rest.bytes.len() >= SMALLEST_BLOCK {
                self.close_block();
            }
        }
        self.rest.bytes.shrink_to(SMALLEST_BLOCK);
        let mut bytes = self.rest.bytes.clone();
        write(&mut bytes, &items(draft, written..parts));
        bytes
    }

    /// Makes a block of the rest. Its buffer stays, because a resumed conversation fills it many times in a row.
    fn close_block(&mut self) {
        let (start, before) = self.blocks.last().map_or((0, 0), |last| (last.parts.end, last.span.end));
        let span = before..before + self.rest.bytes.len();
        let bytes = (span.end <= MOST_KEPT).then(|| Bytes::copy_from_slice(&self.rest.bytes));
        self.blocks.push(Block { parts: start..start + mem::take(&mut self.rest.parts), span, bytes });
        self.rest.bytes.clear();
    }
}

/// A reply with calls begins a round, unless it may hold the end of a web search that the reply before it began.
fn begins_round(exchange: &Exchange) -> bool {
    matches!(exchange, Exchange::Model { native, results, .. }
        if !results.is_empty() && !native.is_some_and(search::is_in))
}

/// Writes each item of a list, with a comma after it.
fn write(bytes: &mut Vec<u8>, items: &[Value]) {
    for item in items {
        serde_json::to_writer(&mut *bytes, item).expect("a JSON value is written to memory");
        bytes.push(b',');
    }
}
