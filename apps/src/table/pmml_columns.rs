//! A table's columns in PMML: the data dictionary and the mining schema, read and written.

use engine::AppError;
use foldhash::HashMap;
use roxmltree::{Document, Node};

use super::schema::{Columns, Kind, Schema};
use crate::pmml::{Writer, child, children, model, unsupported};

/// The document's columns.
pub(super) fn columns(document: &Document) -> Result<Columns, AppError> {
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

impl Writer {
    /// Every column, with the `categories` at each place among the active ones.
    pub fn dictionary(&mut self, schema: &Schema, categories: &[Vec<String>]) {
        self.element("DataDictionary", &[("numberOfFields", &schema.names.len())], |writer| {
            for (column, name) in schema.names.iter().enumerate() {
                let (optype, kind) = if schema.kinds[column] == Kind::Numeric {
                    ("continuous", "double")
                } else {
                    ("categorical", "string")
                };
                let values = schema.place(column).and_then(|place| categories.get(place));
                writer.element(
                    "DataField",
                    &[("name", name), ("optype", &optype), ("dataType", &kind)],
                    |writer| {
                        values
                            .into_iter()
                            .flatten()
                            .for_each(|value| writer.empty("Value", &[("value", value)]));
                    },
                );
            }
        });
    }

    /// Every column. Each predictor gets the attribute `name`, with the value at its place, unless
    /// that is NaN.
    pub fn mining_schema(&mut self, schema: &Schema, name: &str, values: &[f64]) {
        self.element("MiningSchema", &[], |writer| {
            for (column, field) in schema.names.iter().enumerate() {
                let optype = if schema.kinds[column] == Kind::Numeric {
                    "continuous"
                } else {
                    "categorical"
                };
                match schema.place(column) {
                    None => writer
                        .empty("MiningField", &[("name", field), ("usageType", &"supplementary")]),
                    Some(_) if schema.target == Some(column) => {
                        writer.empty(
                            "MiningField",
                            &[("name", field), ("usageType", &"predicted"), ("optype", &optype)],
                        );
                    }
                    Some(place) if values[place].is_nan() => writer.empty(
                        "MiningField",
                        &[
                            ("name", field),
                            ("usageType", &"active"),
                            ("optype", &optype),
                            ("invalidValueTreatment", &"asMissing"),
                        ],
                    ),
                    Some(place) => writer.empty(
                        "MiningField",
                        &[
                            ("name", field),
                            ("usageType", &"active"),
                            ("optype", &optype),
                            (name, &values[place]),
                            ("invalidValueTreatment", &"asMissing"),
                        ],
                    ),
                }
            }
        });
    }
}
