//! The first program of a step in the sandbox. It tells the worker that the sandbox stands, and then
//! becomes the step.
//!
//! The message carries a handle of this process, and the listeners of the step's own loopback, which
//! the worker serves. If the step's program cannot be run, the reason follows as text.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::base::error::{Context, Error, Result};
use crate::base::sys;

const PROXY_VARIABLES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// `ports` is empty where the step shares the host's network. Its last is the proxy's, and may be 0.
pub fn run(worker: RawFd, ports: &[u16], words: &[OsString]) -> Result<()> {
    let mut worker = UnixStream::from(sys::inherited(worker).cannot("reach the worker")?);
    let (program, args) = words.split_first().ok_or_else(|| Error::usage("there is no command"))?;
    let listen = |port: &u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, *port))
            .cannot(format_args!("listen on port {port}"))
    };
    let listeners = ports.iter().map(listen).collect::<Result<Vec<_>>>()?;
    let mut command = Command::new(program);
    let mut report = || {
        if let Some(proxy) = listeners.last() {
            let address = format!("http://{}", proxy.local_addr()?);
            for name in PROXY_VARIABLES {
                command.env(name, &address).env(name.to_lowercase(), &address);
            }
        }
        sys::close_abstract_sockets()?;
        let handle = sys::own_handle()?;
        let fds = [handle.as_fd()].into_iter().chain(listeners.iter().map(AsFd::as_fd));
        sys::send_descriptors(&worker, &Vec::from_iter(fds))
    };
    report().cannot("prepare the sandbox")?;
    let failure: io::Error = command.args(args).exec();
    write!(worker, "{failure}").cannot("reach the worker")
}
