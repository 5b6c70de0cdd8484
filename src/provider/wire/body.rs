//! A request's bytes.
//!
//! Each request repeats the one before it, so the start of a conversation is encoded once, in blocks, and only its
//! end afresh. A block ends where a round begins, because no format's encoding reaches across that point.

use std::{convert::Infallible, ops::Range};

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
}

struct Block {
    exchanges: Range<usize>,
    /// The number of replies, and of bytes, in this block and all before it.
    replies: usize,
    length: usize,
    bytes: Option<Bytes>,
}

/// What the HTTP client sends.
pub struct Body<S> {
    pub length: usize,
    pub pieces: S,
}

impl Encoding {
    /// Forgets what may have changed, given that the conversation is the same up to and including that many replies.
    pub fn keep(&mut self, replies: usize) {
        self.blocks.retain(|block| block.replies < replies);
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

        let length = head.len() + self.blocks.last().map_or(0, |block| block.length) + tail.len();
        let kept: Vec<Bytes> = self.blocks.iter().map_while(|block| block.bytes.clone()).collect();
        let unkept = &self.blocks[kept.len()..];
        let (mut sender, receiver) = mpsc::channel(0);
        let feed = async move {
            for block in unkept {
                let mut bytes = Vec::new();
                write(&mut bytes, &items(draft, block.exchanges.clone()));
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
        let (model, prompt, all) = (draft.model, &draft.prompt, draft.prompt.exchanges);
        let grammars = Vec::from_iter(prompt.tools.iter().map(|tool| tool.grammar.map(|_| &tool.name)));
        let api = format!("{:?}", model.provider.api);
        let form = json!([model.name, api, draft.dialect, prompt.may_search, grammars]);
        let is_same_form = self.form == form;
        self.form = form;
        let open =
            (1..all.len()).rev().filter(|at| begins_round(&all[*at])).nth(OPEN_ROUNDS - 1).unwrap_or(0);
        self.blocks.retain(|block| is_same_form && block.exchanges.end <= open);

        let mut bytes = Vec::new();
        let mut written = self.blocks.last().map_or(0, |block| block.exchanges.end);
        for end in (written + 1..=open).filter(|at| begins_round(&all[*at])) {
            write(&mut bytes, &items(draft, written..end));
            written = end;
            if bytes.len() >= SMALLEST_BLOCK {
                self.close_block(&all[..end], &bytes);
                bytes.clear();
            }
        }
        write(&mut bytes, &items(draft, written..all.len()));
        bytes
    }

    /// Adds the block that reaches from the last one to the end of `exchanges`.
    fn close_block(&mut self, exchanges: &[Exchange], bytes: &[u8]) {
        let (start, replies, length) =
            self.blocks.last().map_or((0, 0, 0), |last| (last.exchanges.end, last.replies, last.length));
        let own_replies =
            exchanges[start..].iter().filter(|each| matches!(each, Exchange::Model { .. })).count();
        let length = length + bytes.len();
        self.blocks.push(Block {
            exchanges: start..exchanges.len(),
            replies: replies + own_replies,
            length,
            bytes: (length <= MOST_KEPT).then(|| Bytes::copy_from_slice(bytes)),
        });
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
