//! What is known of an app before it is configured.

/// An app's name and bundled text. Start from [`AppInfo::new`] and set what else applies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AppInfo {
    /// The app's command, and its value of `oryx.app`.
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    /// A small input file. Its last lines are sent one by one to [`Self::add_route`].
    pub sample: &'static str,
    /// `-D` pairs that the sample needs, as in `("oryx.kmeans.hyperparams.k", "4")`.
    pub sample_settings: &'static [(&'static str, &'static str)],
    /// A file of notes that goes with the sample, as `--items` takes it.
    pub sample_notes: &'static str,
    /// The route that takes lines of input by POST.
    pub add_route: &'static str,
    /// HOCON that gives every key of the app its default. An empty section takes any key.
    pub defaults: &'static [&'static str],
    /// The full names of the Oryx classes that select this app.
    pub oryx_classes: &'static [&'static str],
    /// HOCON laid over the defaults when one of those classes is named.
    pub oryx_defaults: &'static str,
    /// HOCON with the former values of defaults that have changed. State that an earlier release
    /// made keeps them; see `oryx.ml.defaults`.
    pub earlier_defaults: &'static str,
    /// The app's keys that a build does not read, as in `als.sample-rate`. A change to any other
    /// calls for a new model.
    pub serving_keys: &'static [&'static str],
    /// Whether a model can be built from no input at all.
    pub starts_empty: bool,
    /// Whether a build reads the [notes](crate::Build::notes), so that `--items` calls for one.
    pub learns_from_notes: bool,
    /// Whether the app has its own [`evaluate`](crate::App::evaluate).
    pub evaluates: bool,
    /// The apps whose folders may be given as input; see [`adopt`](crate::App::adopt).
    pub adopts: &'static [&'static str],
    /// Whether its readers follow `oryx.input.columns` and `item-columns`.
    pub maps_columns: bool,
    /// Whether a query parameter that its route does not declare is refused. Otherwise one that the
    /// handler does not read is named in the header `X-Gemsbok-Warning`.
    pub refuses_unknown_parameters: bool,
    /// A JavaScript module whose default export fills the app's panel of the console.
    pub console: &'static str,
    /// The names and texts of further modules, which the panel imports as in `./plot.js`.
    pub console_modules: &'static [(&'static str, &'static str)],
}

impl AppInfo {
    /// An app with no settings of its own, which takes input at `/add`.
    pub const fn new(name: &'static str, about: &'static str, sample: &'static str) -> Self {
        Self {
            name,
            about,
            sample,
            sample_settings: &[],
            sample_notes: "",
            add_route: "/add",
            defaults: &[],
            oryx_classes: &[],
            oryx_defaults: "",
            earlier_defaults: "",
            serving_keys: &[],
            starts_empty: false,
            learns_from_notes: false,
            evaluates: false,
            adopts: &[],
            maps_columns: false,
            refuses_unknown_parameters: false,
            console: "",
            console_modules: &[],
        }
    }
}
