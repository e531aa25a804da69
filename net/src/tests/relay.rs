//! A path between one dialer and a listener that loses the packets a test chooses.

use std::net::SocketAddr;

use tokio::net::UdpSocket;

/// `passes` is told whether a datagram comes from the listener. The relay ends with the test's runtime.
pub async fn relay(listener: SocketAddr, mut passes: impl FnMut(bool, &[u8]) -> bool + Send + 'static) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let (mut dialer, mut buffer) = (address, [0; 2048]);
        while let Ok((length, from)) = socket.recv_from(&mut buffer).await {
            if from != listener {
                dialer = from;
            }
            if passes(from == listener, &buffer[..length]) {
                let _ = socket.send_to(&buffer[..length], if from == listener { dialer } else { listener }).await;
            }
        }
    });
    address
}

/// Of the listener's packets only Retry gets through, so a handshake begins and never ends.
pub async fn stalling(listener: SocketAddr) -> SocketAddr {
    relay(listener, |from_listener, datagram| !from_listener || datagram[0] & 0xb0 == 0xb0).await
}
