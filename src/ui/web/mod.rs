//! `tenure web`: pages over `ops`, rendered on the server.
//!
//! [`access`] decides who may ask. [`app`] routes a request to one of the [`pages`], or to one of the
//! [`actions`]. The script in the browser only keeps drafts, handles keys and refreshes parts of a page.

mod access;
mod actions;
mod app;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod colour;
mod entry_page;
mod notices;
mod pages;
mod params;
mod render;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;

use self::access::Access;
use self::app::App;
use crate::base::error::{Context, Result};
use crate::base::home::Home;
use crate::base::sys;
use crate::base::watch::Signals;
use crate::git::repo::Repo;
use crate::ops::Person;
use crate::ui::output;

/// A browser keeps drafts by port, so they are found again only on the same one.
const USUAL_PORT: u16 = 7070;
const LARGEST_FORM: usize = 1_000_000;

/// Returns after Ctrl-C, once the results that were being accepted have landed or gone back.
pub fn serve(person: Person, home: Home, here: Option<Repo>, port: Option<u16>) -> Result<()> {
    let ports = port.map_or(vec![USUAL_PORT, 0], |port| vec![port]);
    let addresses =
        Vec::from_iter(ports.iter().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, *port))));
    let listener = TcpListener::bind(addresses.as_slice())
        .cannot(format_args!("listen on port {}", ports[0]))
        .map_err(|error| error.hint("choose another with `--port`, or leave that out"))?;
    let address = listener.local_addr().cannot("listen")?;
    let app = Arc::new(App::new(person, home, here, Access::new(address.port())?)?);
    let interrupts = Signals::catch(&[libc::SIGINT])?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.cannot("start the server")?;
    output::say(format!("http://{address}/?token={}", app.access.token()))?;
    output::note("Open that address, and keep it to yourself. Ctrl-C ends the server.");

    let router = axum::Router::new().fallback(handle).with_state(app.clone());
    let served = runtime.block_on(async {
        listener.set_nonblocking(true)?;
        tokio::spawn(
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).into_future(),
        );
        let await_interrupt = move || {
            while interrupts.take() == 0 {
                sys::poll(&[interrupts.as_fd()], None, None)?;
            }
            std::io::Result::Ok(())
        };
        tokio::task::spawn_blocking(await_interrupt).await?
    });
    runtime.shutdown_background();
    app.notices.await_work(|| output::note("waiting for the results that you accepted"));
    served.cannot("serve")
}

async fn handle(State(app): State<Arc<App>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut response = match app.access.turn_away(&head) {
        Some(response) => response,
        None => answer(app, head, body).await.unwrap_or_else(IntoResponse::into_response),
    };
    access::add_headers(response.headers_mut());
    response
}

async fn answer(
    app: Arc<App>,
    head: http::request::Parts,
    body: Body,
) -> Result<Response, (StatusCode, &'static str)> {
    let form = to_bytes(body, LARGEST_FORM).await;
    let form =
        form.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "That is more than 1MB of text."))?;
    let answered = tokio::task::spawn_blocking(move || app.answer(&head, &form)).await;
    answered.map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "Tenure failed; see its terminal."))
}
