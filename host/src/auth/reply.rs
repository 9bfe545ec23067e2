//! Finds values in a token endpoint's reply, which is JSON or XML.

use geass_model::manifest::ReplyFormat;
use serde_json::Value;

use super::grant::text_of;

/// The XML parser recurses, and a token's reply has a few dozen elements.
const MAX_XML_TAGS: usize = 256;

pub(super) enum Document<'a> {
    Json(Value),
    Xml(roxmltree::Document<'a>),
}

impl<'a> Document<'a> {
    pub(super) fn parse(format: ReplyFormat, body: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(body).ok()?.trim_start_matches('\u{feff}').trim_start();
        match format {
            ReplyFormat::Xml if text.matches('<').count() > MAX_XML_TAGS => None,
            ReplyFormat::Xml => roxmltree::Document::parse(text).ok().map(Self::Xml),
            _ => serde_json::from_str(text).ok().map(Self::Json),
        }
    }

    /// The text at a JSON pointer or a path of elements, unless it is empty.
    pub(super) fn at(&self, place: &str) -> Option<String> {
        let text = match self {
            Self::Json(json) => text_of(json.pointer(place)?)?,
            Self::Xml(xml) => {
                let element = place.split('/').skip(1).try_fold(xml.root(), |parent, name| {
                    parent.children().find(|child| child.tag_name().name() == name)
                });
                element?.text()?.trim().to_owned()
            }
        };
        (!text.is_empty()).then_some(text)
    }
}

/// The code and the message of a refusal, as far as it has them.
pub(super) fn error_words(body: &[u8]) -> Vec<String> {
    const PLACES: [&str; 6] = [
        "/error",
        "/error_description",
        "/error/message",
        "/message",
        "/ErrorResponse/Error/Code",
        "/ErrorResponse/Error/Message",
    ];
    let formats = [ReplyFormat::Json, ReplyFormat::Xml];
    let document = formats.into_iter().find_map(|format| Document::parse(format, body));
    PLACES.iter().filter_map(|place| document.as_ref()?.at(place)).collect()
}
