//! Reads PMML of any version. What cannot be honoured is refused by name.

use engine::AppError;
use quick_xml::events::Event;
use roxmltree::{Document, Node};

const MAX_DEPTH: usize = 160;
/// The children of `PMML` that are not models.
const NOT_MODELS: [&str; 5] =
    ["Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary", "Extension"];

pub(crate) fn unsupported(construct: impl std::fmt::Display) -> AppError {
    AppError::new(format_args!("PMML's {construct} is not supported"))
}

pub(crate) fn parse(text: &str) -> Result<Document<'_>, AppError> {
    // The tree's parser recurses, so a streaming pass bounds the depth first.
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(text), 0_usize);
    let malformed = |error: &dyn std::fmt::Display| {
        AppError::new(format_args!("the model is not well-formed XML: {error}"))
    };
    loop {
        match reader.read_event().map_err(|error| malformed(&error))? {
            Event::Start(_) if depth == MAX_DEPTH => {
                return Err(AppError::new(format_args!(
                    "the XML nests deeper than the limit of {MAX_DEPTH}"
                )));
            }
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::Eof => break,
            _ => {}
        }
    }
    let document = Document::parse(text).map_err(|error| malformed(&error))?;
    if document.root_element().tag_name().name() == "PMML" {
        Ok(document)
    } else {
        Err(AppError::new("the model is not a PMML document"))
    }
}

pub(crate) fn children<'a>(
    node: Node<'a, 'a>,
    name: &'a str,
) -> impl Iterator<Item = Node<'a, 'a>> + Clone {
    node.children().filter(move |child| child.tag_name().name() == name)
}

pub(crate) fn child<'a>(node: Node<'a, 'a>, name: &'a str) -> Result<Node<'a, 'a>, AppError> {
    children(node, name).next().ok_or_else(|| {
        AppError::new(format_args!("PMML's {} lacks its {name}", node.tag_name().name()))
    })
}

/// An attribute that must be a number within the limit, if it is there.
pub(crate) fn number(node: Node, name: &str) -> Result<Option<f64>, AppError> {
    let parse = |text: &str| {
        let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        number.ok_or_else(|| {
            AppError::new(format_args!(
                "the {name} of a {} is {text:?}, not a finite number",
                node.tag_name().name()
            ))
        })
    };
    node.attribute(name).map(parse).transpose()
}

/// The one model of the document.
pub(crate) fn model<'a>(document: &'a Document) -> Result<Node<'a, 'a>, AppError> {
    let mut models = document
        .root_element()
        .children()
        .filter(|it| it.is_element() && !NOT_MODELS.contains(&it.tag_name().name()));
    models
        .next()
        .filter(|_| models.next().is_none())
        .ok_or_else(|| AppError::new("the PMML must hold exactly one model"))
}

/// The values in an element's text.
pub(crate) fn list(node: Node) -> Vec<String> {
    let (mut values, mut rest) = (Vec::new(), node.text().unwrap_or_default().chars().peekable());
    while let Some(first) = rest.find(|c| !c.is_ascii_whitespace()) {
        let mut value = String::from_iter((first != '"').then_some(first));
        while let Some(c) = rest.next() {
            match c {
                '"' if first == '"' => break,
                _ if first != '"' && c.is_ascii_whitespace() => break,
                '\\' if first == '"' && rest.next_if_eq(&'"').is_some() => value.push('"'),
                _ => value.push(c),
            }
        }
        values.push(value);
    }
    values
}
