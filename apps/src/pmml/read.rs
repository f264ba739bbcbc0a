//! Reads PMML of any version. What cannot be honoured is refused by name.

use engine::AppError;
use foldhash::HashMap;
use quick_xml::events::Event;
use roxmltree::{Document, Node};

use crate::table::{Columns, Kind, Schema};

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

/// The document's columns.
pub(crate) fn columns(document: &Document) -> Result<Columns, AppError> {
    let mining = children(child(model(document)?, "MiningSchema")?, "MiningField");
    let usage: HashMap<_, _> = mining
        .map(|it| (it.attribute("name"), it.attribute("usageType").unwrap_or("active")))
        .collect();
    let (mut names, mut kinds, mut target) = (Vec::new(), Vec::new(), None);
    for field in children(child(document.root_element(), "DataDictionary")?, "DataField") {
        let usage = usage.get(&field.attribute("name")).copied();
        if matches!(usage, Some("target" | "predicted")) {
            target = Some(names.len());
        }
        names.push(field.attribute("name").unwrap_or_default().to_owned());
        kinds.push(match (usage, field.attribute("optype")) {
            (Some("active" | "target" | "predicted"), Some("continuous")) => Kind::Numeric,
            (Some("active" | "target" | "predicted"), _) => Kind::Categorical,
            _ => Kind::Ignored,
        });
    }
    Ok((names, kinds, target))
}

/// Ties the names in a model to the schema's columns.
pub(crate) struct Fields<'a> {
    pub schema: &'a Schema,
    /// By name: the place among the active columns, and the dictionary's entry.
    places: HashMap<&'a str, (usize, Node<'a, 'a>)>,
    derived: HashMap<&'a str, Node<'a, 'a>>,
}

impl<'a> Fields<'a> {
    pub fn new(document: &'a Document, schema: &'a Schema) -> Result<Self, AppError> {
        let (names, kinds, target) = columns(document)?;
        let by_name: HashMap<&str, usize> =
            schema.names.iter().map(String::as_str).zip(0..).collect();
        let mut places = HashMap::default();
        let entries =
            children(child(document.root_element(), "DataDictionary")?, "DataField").enumerate();
        for (at, entry) in entries.filter(|&(at, _)| kinds[at] != Kind::Ignored) {
            let column = by_name.get(names[at].as_str()).copied();
            let column = column.filter(|&column| {
                schema.kinds[column] == kinds[at]
                    && (schema.target == Some(column)) == (target == Some(at))
            });
            let place = column.and_then(|column| schema.place(column)).ok_or_else(|| {
                AppError::new(format_args!("the model's field {:?} has no column of that name, type and use in oryx.input-schema", names[at]))
            })?;
            places.insert(entry.attribute("name").unwrap_or_default(), (place, entry));
        }
        let derived =
            document.descendants().filter(|node| node.tag_name().name() == "DerivedField");
        Ok(Self {
            schema,
            places,
            derived: derived.filter_map(|node| Some((node.attribute("name")?, node))).collect(),
        })
    }

    /// The place and the dictionary's entry of the predictor that `node`'s `field` attribute names.
    /// Of derived fields, only a plain copy of a column is understood.
    pub fn predictor(&self, node: Node) -> Result<(usize, Node<'a, 'a>), AppError> {
        let mut name = node.attribute("field").unwrap_or_default();
        if let Some(expression) =
            self.derived.get(name).and_then(|derived| derived.children().rfind(Node::is_element))
        {
            let copied = expression.attribute("field").filter(|_| {
                expression.tag_name().name() == "FieldRef"
                    && !expression.has_attribute("mapMissingTo")
            });
            name = copied.ok_or_else(|| {
                unsupported(format_args!("DerivedField with {}", expression.tag_name().name()))
            })?;
        }
        let found =
            self.places.get(name).filter(|(place, _)| *place < self.schema.predictors().len());
        found.copied().ok_or_else(|| {
            AppError::new(format_args!(
                "the model uses {name:?}, which is not one of its active fields"
            ))
        })
    }

    /// The dictionary's categories at each place among the active columns.
    pub fn categories(&self) -> Vec<Vec<String>> {
        let mut categories = vec![Vec::new(); self.schema.active.len()];
        for &(place, entry) in self
            .places
            .values()
            .filter(|(place, _)| self.schema.kinds[self.schema.active[*place]] == Kind::Categorical)
        {
            let valid = children(entry, "Value")
                .filter(|value| value.attribute("property").is_none_or(|it| it == "valid"));
            categories[place] =
                valid.filter_map(|value| value.attribute("value")).map(String::from).collect();
        }
        categories
    }

    /// Each active `MiningField` of `model`, with its place.
    pub fn mining_fields(
        &self,
        model: Node<'a, 'a>,
    ) -> Result<Vec<(usize, Node<'a, 'a>)>, AppError> {
        let all =
            children(model, "MiningSchema").flat_map(|schema| children(schema, "MiningField"));
        if let Some(outliers) =
            all.clone().find_map(|field| field.attribute("outliers").filter(|it| *it != "asIs"))
        {
            return Err(unsupported(format_args!("outliers={outliers}")));
        }
        Ok(all
            .filter_map(|field| Some((self.places.get(field.attribute("name")?)?.0, field)))
            .collect())
    }
}
