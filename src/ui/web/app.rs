//! The server's state, and which address leads to what.

use std::sync::{Arc, Mutex};

use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, StatusCode};

use super::access::Access;
use super::notices::{Notices, locked};
use super::params::Params;
use super::render::{Screen, Templates};
use super::{actions, entry_page, pages};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::home::{Home, stable_hash};
use crate::git::repo::Repo;
use crate::ops::status::{self, Status};
use crate::ops::{BacklogRef, Person, overview, pulse};
use crate::ui::console::report::html;

pub struct App {
    pub person: Person,
    pub home: Home,
    pub here: Option<Repo>,
    pub access: Access,
    pub notices: Arc<Notices>,
    templates: Templates,
    /// It runs git, so it is read once for each version.
    status: Mutex<Option<(String, Arc<Status>)>>,
}

impl App {
    pub fn new(person: Person, home: Home, here: Option<Repo>, access: Access) -> Result<App> {
        let (notices, status) = Default::default();
        Ok(App { person, home, here, access, notices, templates: Templates::new()?, status })
    }

    pub fn answer(&self, head: &Parts, form: &[u8]) -> Response {
        let (path, query) = (head.uri.path(), Params::of_query(&head.uri));
        if head.method == Method::POST {
            return Redirect::to(&actions::act(self, path, &Params::of_form(form))).into_response();
        }
        // It is read first, so that what changes while the page is made shows as a new version.
        let version = self.version();
        let file =
            |kind: &'static str, text: String| ([(CONTENT_TYPE, kind)], text).into_response();
        let screen = match path {
            "/version" => return version.into_response(),
            "/web.js" => return file("text/javascript", include_str!("web.js").into()),
            "/web.css" => return file("text/css", [html::STYLE, include_str!("web.css")].concat()),
            "/favicon.ico" => return StatusCode::NO_CONTENT.into_response(),
            "/" => pages::inbox(self),
            "/clean" => pages::clean(self),
            "/entry" => entry_page::entry(self, &query),
            "/fleet" => pages::fleet(self),
            "/log" => pages::log(self, &query),
            "/history" => pages::history(self, &query),
            _ => Err(Error::not_found("there is no such page")),
        };
        let code = match screen.as_ref().map_err(|error| error.kind) {
            Ok(_) => StatusCode::OK,
            Err(ErrorKind::NotFound) => StatusCode::NOT_FOUND,
            Err(ErrorKind::Usage) => StatusCode::BAD_REQUEST,
            Err(_) => StatusCode::CONFLICT,
        };
        let notices = self.notices.shown(query.parsed("notice"));
        match self.templates.page(screen.unwrap_or_else(Screen::of_error), &notices, &version) {
            Ok(page) => (code, Html(page)).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.message).into_response(),
        }
    }

    /// A page is read again when this changes.
    fn version(&self) -> String {
        let notices = stable_hash(format!("{:?}", self.notices.shown(None)).as_bytes());
        format!("{}.{notices:x}", pulse::version(&self.home).unwrap_or_default())
    }

    pub fn status(&self) -> Result<Arc<Status>> {
        let (version, mut kept) = (pulse::version(&self.home)?, locked(&self.status));
        if let Some((_, status)) = kept.as_ref().filter(|(read_at, _)| *read_at == version) {
            return Ok(status.clone());
        }
        let status = Arc::new(status::status(&self.home, self.here.clone())?);
        Ok(kept.insert((version, status)).1.clone())
    }

    /// Only a project of this host's can be named.
    pub fn project(&self, dir: &str) -> Result<BacklogRef> {
        let mut all = overview::projects(&self.home, self.here.clone())?.into_iter();
        let found = all.find(|repo| repo.project_dir() == *dir).map(BacklogRef::of);
        found.ok_or_else(|| Error::not_found(format!("{dir} is no project of this host's")))
    }
}
