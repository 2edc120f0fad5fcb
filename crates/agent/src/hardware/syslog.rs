//! Tells a node's administrator of a problem, without a word to the job.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixDatagram;

use sledger_collect::Root;
use sledger_model::Problem;

/// The facility `daemon` and the level `warning`.
const PRIORITY: u8 = 3 << 3 | 4;

/// Once for each topic until the node reboots, however many users run jobs. What cannot be said once is not said.
pub fn tell_administrator(root: &Root, topic: &str, Problem { cause, cure }: &Problem) {
    let tell = || {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.connect(root.0.join("dev/log"))?;
        File::create_new(root.0.join(format!("dev/shm/sledger-reported-{topic}")))?;
        let message = format!("<{PRIORITY}>sledger: {topic}: {cause}. Cure: {cure}. sledger node shows more");
        socket.send(message.replace(char::is_control, " ").as_bytes())
    };
    let _: io::Result<_> = tell();
}
