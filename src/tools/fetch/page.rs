//! Turns the body of a response into what a model can read.

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use html_to_markdown_rs::{ConversionOptions, HiddenContent, InlineDataMedia, WarningKind};
use regex::bytes::Regex;
use url::{Position, Url};

use crate::mcp::{Blob, Contents};

const DEEPEST: usize = 256;
/// HTML must name its encoding within this many bytes.
const PREAMBLE: usize = 1024;

/// This can take a while, so it belongs on a blocking thread.
pub fn read(body: Vec<u8>, content_type: &str, url: &Url) -> Result<Contents> {
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    let start = &body[..body.len().min(PREAMBLE)];
    let is_html = match media_type.as_str() {
        "" => start.trim_ascii_start().starts_with(b"<"),
        given => given.contains("html"),
    };
    let declared = charset(content_type.as_bytes()).or_else(|| charset(start).filter(|_| is_html));
    let is_utf8 = str::from_utf8(&body).map_or_else(|error| error.error_len().is_none(), |_| true);
    let is_text = is_html || media_type.starts_with("text/") || Encoding::for_bom(start).is_some();
    if !is_text && (!is_utf8 || start.contains(&0) || media_type == "application/pdf") {
        return Ok(Contents { blobs: vec![Blob { media_type, bytes: body }], ..Contents::default() });
    }
    let (text, ..) = declared.unwrap_or(if is_utf8 { UTF_8 } else { WINDOWS_1252 }).decode(&body);
    Ok(Contents {
        text: if is_html { markdown(&text, url)? } else { text.into_owned() },
        ..Contents::default()
    })
}

fn charset(declaration: &[u8]) -> Option<&'static Encoding> {
    let pattern = Regex::new(r#"(?i-u)charset\s*=\s*["']?([\w-]+)"#).expect("the pattern is valid");
    Encoding::for_label(&pattern.captures(declaration)?[1])
}

fn markdown(html: &str, url: &Url) -> Result<String> {
    let options = ConversionOptions {
        base_url: Some(url.to_string()),
        max_depth: Some(DEEPEST),
        // Documentation keeps its examples for other languages in tabs that are not shown at first.
        hidden_content: HiddenContent::Reachable,
        inline_data_media: InlineDataMedia::AltTextOnly,
        extract_metadata: false,
        compact_tables: true,
        ..ConversionOptions::default()
    };
    let converted = html_to_markdown_rs::convert(html, options).context("The page cannot be converted")?;
    // A table of contents would otherwise repeat the page's own address in each line.
    let own_anchor = format!("]({}#", &url[..Position::AfterQuery]);
    let mut text = converted.content.unwrap_or_default().trim().replace(&own_anchor, "](#");
    if converted.warnings.iter().any(|warning| warning.kind == WarningKind::DepthLimitExceeded) {
        text += &format!("\n[Whatever is nested more than {DEEPEST} levels deep is left out.]");
    } else if text.is_empty() {
        text += "[The page has no text. It may need JavaScript, which fetch does not run.]";
    }
    Ok(text)
}
