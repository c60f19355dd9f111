//! Accepts connections, and bounds how many there are and how slow they may be.

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
};

/// For a request's head, for its body, and for a client that stops reading or says nothing more.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(15);
/// Further connections wait in the kernel until one closes.
const MOST_CONNECTIONS: u32 = 4096;
const HEAD_BYTES: usize = 64 << 10;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    // The usual soft limit of 1,024 files is below the number of connections.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MOST_CONNECTIONS)
}

/// Until `stop`, and then until the requests under way are answered.
pub async fn serve(mut listener: TcpListener, routes: Router, stop: impl Future<Output = ()>) {
    let (open, mut stop) = (GracefulShutdown::new(), pin!(stop));
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS as usize));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT)
        .max_buf_size(HEAD_BYTES);
    loop {
        let accept = async {
            (
                permits.clone().acquire_owned().await,
                axum::serve::Listener::accept(&mut listener).await,
            )
        };
        let (place, (stream, _)) =
            tokio::select! { accepted = accept => accepted, () = &mut stop => break };
        _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ =
            rustix::net::sockopt::set_tcp_user_timeout(&stream, CLIENT_TIMEOUT.as_millis() as u32);
        let connection = open.watch(http.serve_connection(
            TokioIo::new(stream),
            TowerToHyperService::new(routes.clone()),
        ));
        tokio::spawn(async move { drop((connection.await, place)) });
    }
    drop(listener);
    open.shutdown().await;
}
