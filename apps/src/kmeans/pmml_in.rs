//! Reads a centre-based PMML `ClusteringModel`.

use engine::AppError;
use foldhash::{HashMap, HashSet};
use operators::kmeans::{MAX_MAGNITUDE, Metric};
use roxmltree::Node;

use super::clusters::{Cluster, Clusters};
use super::encoding::Encoding;
use crate::pmml::{self, child, children, unsupported};
use crate::table::{Fields, Kind, Schema};

/// What a `ClusteringField` compares.
enum Source<'a> {
    Number(usize),
    /// A column's place, one of its categories, and the `NormDiscrete` that says so.
    Category(usize, &'a str, Node<'a, 'a>),
    /// A column's place, and how many categories are not among its others.
    Others(usize, usize),
}

pub(super) fn read(text: &str, schema: &Schema) -> Result<Clusters, AppError> {
    let document = pmml::parse(text)?;
    let model = pmml::model(&document)?;
    check_kind(model)?;
    let fields = Fields::new(&document, schema)?;
    let derived = document.descendants().filter(|it| it.tag_name().name() == "DerivedField");
    let expressions = derived
        .filter_map(|it| Some((it.attribute("name")?, it.children().rfind(Node::is_element)?)));
    let sources = Sources { fields: &fields, expressions: expressions.collect() };
    let mut compared = Vec::new();
    for field in children(model, "ClusteringField") {
        let weight = pmml::number(field, "fieldWeight")?.unwrap_or(1.0).clamp(0.0, MAX_MAGNITUDE);
        let is_constant = sources.expression(field, "Constant").is_some();
        if field.attribute("isCenterField") != Some("false") {
            // Such a field stands for a categorical column that had no values.
            let is_idle = is_constant && weight == 0.0;
            compared.push(if is_idle { None } else { Some((sources.of(field)?, weight)) });
        }
    }
    let encoding = encoding(schema, compared.iter().flatten().map(|(source, _)| source))?;
    let (columns, width) = (encoding.columns(), encoding.width());
    let coordinate = |source: &Source| match *source {
        Source::Number(place) | Source::Others(place, _) => columns[place].span.end - 1,
        Source::Category(place, category, _) => columns[place].coordinate(category),
    };
    let places = Vec::from_iter(compared.iter().map(|it| it.as_ref().map(|it| coordinate(&it.0))));
    let all = clusters(model, &places, width)?;

    // What the model does not compare weighs nothing.
    let mut weights = vec![0.0; width];
    let mean = |at: usize| all.iter().map(|it| it.center[at]).sum::<f64>() / all.len() as f64;
    let mut replacements = Vec::from_iter((0..width).map(mean));
    for (source, weight) in compared.iter().flatten() {
        let at = coordinate(source);
        weights[at] = *weight;
        if let Source::Category(.., node) = source {
            replacements[at] = pmml::number(*node, "mapMissingTo")?.unwrap_or(replacements[at]);
        }
    }
    for (place, field) in fields.mining_fields(model)? {
        let (column, name) = (&columns[place], "missingValueReplacement");
        let last = column.span.end - 1;
        match (&column.categories, field.attribute(name)) {
            (None, _) => {
                replacements[last] = pmml::number(field, name)?.unwrap_or(replacements[last])
            }
            (Some(_), Some(category)) => {
                column.indicate(&mut replacements, column.coordinate(category))
            }
            (Some(_), None) => {
                replacements[last] = 1.0 - replacements[column.span.start..last].iter().sum::<f64>()
            }
        }
    }
    Ok(Clusters { all, metric: Metric::weighted(weights), replacements, encoding })
}

fn check_kind(model: Node) -> Result<(), AppError> {
    if model.tag_name().name() != "ClusteringModel" {
        return Err(unsupported(format_args!("{}, in the k-means app,", model.tag_name().name())));
    }
    let measure = child(model, "ComparisonMeasure")?;
    let measures = measure.children().filter(|it| it.is_element()).map(|it| it.tag_name().name());
    let functions = children(model, "ClusteringField")
        .chain([measure])
        .filter_map(|it| it.attribute("compareFunction"));
    let known = ["squaredEuclidean", "euclidean", "Extension", "absDiff", "centerBased"];
    let mut used = measures.chain(functions).chain(model.attribute("modelClass"));
    used.find(|name| !known.contains(name)).map_or(Ok(()), |other| Err(unsupported(other)))
}

struct Sources<'a> {
    fields: &'a Fields<'a>,
    /// Of the derived fields, by their names.
    expressions: HashMap<&'a str, Node<'a, 'a>>,
}

impl<'a> Sources<'a> {
    /// The expression of the field that `node` refers to, if it has this `tag`.
    fn expression(&self, node: Node, tag: &str) -> Option<Node<'a, 'a>> {
        let expression = self.expressions.get(node.attribute("field")?);
        expression.copied().filter(|it| it.tag_name().name() == tag)
    }

    fn of(&self, field: Node) -> Result<Source<'a>, AppError> {
        if let Some(node) = self.expression(field, "NormDiscrete") {
            let category = node.attribute("value").unwrap_or_default();
            return Ok(Source::Category(self.place(node, Kind::Categorical)?, category, node));
        }
        match self.expression(field, "Apply").and_then(|apply| self.others(apply)) {
            Some(others) => Ok(others),
            None => self.place(field, Kind::Numeric).map(Source::Number),
        }
    }

    fn place(&self, node: Node, kind: Kind) -> Result<usize, AppError> {
        let (place, schema) = (self.fields.predictor(node)?.0, self.fields.schema);
        let (column, tag) = (schema.active[place], node.tag_name().name());
        if schema.kinds[column] == kind {
            return Ok(place);
        }
        let other = if kind == Kind::Numeric { "categorical" } else { "numeric" };
        Err(unsupported(format_args!("{tag} of the {other} field {:?}", schema.names[column])))
    }

    /// Recognises 1 less the sum of one column's indicators.
    fn others(&self, apply: Node<'a, 'a>) -> Option<Source<'a>> {
        let arguments = |node: Node<'a, 'a>, function: &str| {
            let is_it = node.attribute("function") == Some(function);
            is_it.then(|| Vec::from_iter(node.children().filter(Node::is_element)))
        };
        let &[one, sum] = &arguments(apply, "-")?[..] else { return None };
        let indicator = |term: Node| {
            let node = self.expression(term, "NormDiscrete")?;
            Some((self.place(node, Kind::Categorical).ok()?, node.attribute("value")?))
        };
        let terms =
            arguments(sum, "sum")?.into_iter().map(indicator).collect::<Option<Vec<_>>>()?;
        let place = terms.first()?.0;
        let is_sound = one.text()?.trim().parse() == Ok(1.0)
            && terms.iter().all(|term| term.0 == place)
            && HashSet::from_iter(&terms).len() == terms.len();
        is_sound.then_some(Source::Others(place, terms.len()))
    }
}

fn encoding<'a>(
    schema: &Schema,
    sources: impl Iterator<Item = &'a Source<'a>> + Clone,
) -> Result<Encoding, AppError> {
    let none = |(_, kind)| (kind == Kind::Categorical).then(Vec::<String>::new);
    let (mut columns, mut seen) = (Vec::from_iter(schema.columns().map(none)), HashSet::default());
    for source in sources.clone() {
        if let Source::Category(place, category, _) = *source {
            if !seen.insert((place, category)) {
                return Err(AppError::new(format_args!("the model compares {category:?} twice")));
            }
            columns[place].get_or_insert_default().push(category.into());
        }
    }
    for source in sources {
        if let Source::Others(place, count) = *source
            && columns[place].as_ref().map(Vec::len) != Some(count)
        {
            return Err(unsupported("DerivedField with a sum of only some categories"));
        }
    }
    Ok(columns.into())
}

/// `places` has the coordinate of each value in a cluster's array.
fn clusters(model: Node, places: &[Option<usize>], width: usize) -> Result<Vec<Cluster>, AppError> {
    let mut all = Vec::new();
    for (nth, cluster) in (0..).zip(children(model, "Cluster")) {
        let values = pmml::list(child(cluster, "Array")?)
            .into_iter()
            .map(|it| it.parse().ok().filter(|it: &f64| it.abs() <= MAX_MAGNITUDE));
        let values = values
            .collect::<Option<Vec<_>>>()
            .filter(|values| values.len() == places.len() && !places.is_empty());
        let values = values.ok_or_else(|| {
            AppError::new(format_args!("cluster {nth} needs a number for each ClusteringField"))
        })?;
        let mut center = vec![0.0; width];
        for (place, value) in places.iter().zip(values) {
            place.iter().for_each(|&place| center[place] = value);
        }
        let id = cluster.attribute("id").and_then(|id| id.parse().ok()).unwrap_or(nth);
        let size = pmml::number(cluster, "size")?.unwrap_or(1.0).min(1e15) as u64;
        all.push(Cluster { id, size, center });
    }
    all.sort_by_key(|cluster| cluster.id);
    if all.is_empty() || all.windows(2).any(|pair| pair[0].id == pair[1].id) {
        return Err(AppError::new(
            "the model needs at least one Cluster, and no two with the same id",
        ));
    }
    Ok(all)
}
