//! A route: what it answers to, what it does and how it is documented.

use std::sync::Arc;

use crate::api::{Endpoint, Scope};
use crate::{ApiError, App, Method, Model, NoteSpool, Param, Reply, Request, Shape, Spool};

/// What a query is answered from. It does not change while the handler runs.
pub struct Served<'a, A: App> {
    /// The configured app.
    pub app: &'a A,
    /// The app's notes.
    pub notes: &'a <A::Model as Model<A>>::Notes,
    pub(crate) model: Result<&'a A::Model, &'a dyn Fn() -> ApiError>,
}

impl<'a, A: App> Served<'a, A> {
    /// Lets a handler answer with no server, as for `gemsbok predict`.
    pub fn new(app: &'a A, model: &'a A::Model, notes: &'a <A::Model as Model<A>>::Notes) -> Self {
        Self { app, notes, model: Ok(model) }
    }

    /// The model, or a 503 that says why there is none yet.
    pub fn model(&self) -> Result<&'a A::Model, ApiError> {
        self.model.map_err(|explain| explain())
    }
}

type Query<A> = dyn Fn(&Served<A>, &Request) -> Result<Reply, ApiError> + Send + Sync;
type Write<A> = dyn Fn(&A, &Request, &mut Spool) -> Result<(), ApiError> + Send + Sync;

pub(crate) enum Action<A: App> {
    Query(Arc<Query<A>>),
    Write(Arc<Write<A>>),
    Note(Arc<Write<A>>),
    Erase,
    Merge,
}

/// One HTTP route of an app.
///
/// In a path, `{name}` is one segment. The last part may be `{name+}`, one or more segments, or
/// `{name*}`, any number. Handlers run on threads of their own and may block. The engine gives
/// every write durability, `?wait=true`, `Idempotency-Key`, read-only mode and back-pressure.
///
/// A key needs the scope `read` for a query, `write` for a write or a merge, `catalogue` for a
/// note and `admin` for an erasure.
pub struct Route<A: App> {
    pub(crate) endpoint: Endpoint,
    pub(crate) action: Action<A>,
}

impl<A: App> Route<A> {
    /// A route that reads the model.
    pub fn query(
        method: Method,
        path: &'static str,
        summary: &'static str,
        shape: Shape,
        handler: impl Fn(&Served<A>, &Request) -> Result<Reply, ApiError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(method, path, summary, Some(shape), Action::Query(Arc::new(handler)))
    }

    /// A route that adds messages to the input topic.
    pub fn write(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: impl Fn(&A, &Request, &mut Spool) -> Result<(), ApiError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(method, path, summary, None, Action::Write(Arc::new(handler)))
    }

    /// A POST whose body, or each file in it, goes through [`App::read`].
    pub fn upload(path: &'static str, summary: &'static str) -> Self {
        let mut route = Self::write(Method::Post, path, summary, |app, request, spool| {
            request.each_part(|lines| Ok(app.read(lines, spool)?))
        });
        route.endpoint.is_upload = true;
        let once = "Skip a file that was stored before, in this way or from the command line";
        route.body("Lines of input, as in a file").param("once", Param::Flag, once)
    }

    /// A route that changes the app's [`Notes`](crate::Notes).
    pub fn note(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: impl Fn(&A, &Request, &mut NoteSpool) -> Result<(), ApiError> + Send + Sync + 'static,
    ) -> Self {
        let write = move |app: &A, request: &Request, spool: &mut Spool| {
            handler(app, request, &mut NoteSpool(spool))
        };
        Self::new(method, path, summary, None, Action::Note(Arc::new(write)))
    }

    /// A DELETE that erases the [subject](App::subject) named by the path's one parameter.
    pub fn erase(path: &'static str, summary: &'static str) -> Self {
        Self::new(Method::Delete, path, summary, None, Action::Erase)
    }

    /// A POST that merges the subject named by the path's second parameter into that of its first.
    /// Builds then use [`App::with_subject`], and queries [`Request::ids_of`].
    pub fn merge(path: &'static str, summary: &'static str) -> Self {
        Self::new(Method::Post, path, summary, None, Action::Merge)
    }

    /// Says that the route gives a ranked list, to which presets and experiments apply. The user
    /// is the path's `{user}`, or else the parameter `user`.
    #[must_use]
    pub fn list(mut self) -> Self {
        self.endpoint.is_list = true;
        self = self.param("preset", Param::Texts, "Add these stored parameters");
        match self.endpoint.path.contains("{user}") {
            true => self,
            false => {
                self.param("user", Param::Text, "Whom the list is for, which experiments need")
            }
        }
    }

    /// Opens the route to tokens that are bound to one user, who must then be its `{user}` and its
    /// parameter `user`. It must tell nothing of other users.
    #[must_use]
    pub fn for_pages(mut self) -> Self {
        self.endpoint.is_for_pages = true;
        self
    }

    /// Documents a query parameter.
    #[must_use]
    pub fn param(mut self, name: &'static str, kind: Param, meaning: &'static str) -> Self {
        self.endpoint.params.push((name, kind, meaning));
        self
    }

    /// Says that the route takes a body, and what it holds. Other routes' bodies are not read.
    #[must_use]
    pub fn body(mut self, meaning: &'static str) -> Self {
        self.endpoint.body = Some(meaning);
        self
    }

    fn new(
        method: Method,
        path: &'static str,
        summary: &'static str,
        shape: Option<Shape>,
        action: Action<A>,
    ) -> Self {
        let scope = match action {
            Action::Query(_) => Scope::Read,
            Action::Write(_) | Action::Merge => Scope::Write,
            Action::Note(_) => Scope::Catalogue,
            Action::Erase => Scope::Admin,
        };
        let scope = if path.starts_with("/admin") { Scope::Admin } else { scope };
        Self { endpoint: Endpoint::new(method, path, summary, shape, Some(scope)), action }
    }
}
