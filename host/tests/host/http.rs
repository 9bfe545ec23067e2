//! The real transport, against servers on loopback that each test starts.

use std::io::{Read, Write};
use std::net::TcpListener;

use geass_host::transport::{Failure, HttpTransport, Request, Response, Transport};

fn read_head(stream: &mut impl Read) -> String {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && stream.read(&mut byte).is_ok_and(|count| count == 1) {
        head.push(byte[0]);
    }
    String::from_utf8(head).unwrap()
}

/// Answers one request with exactly these bytes.
fn serve(answer: Vec<u8>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        read_head(&mut stream);
        let _ = stream.write_all(&answer);
    });
    port
}

/// The name is never looked up: only the address given is dialled.
async fn send(port: u16) -> Result<Response, Failure> {
    let mut request = Request::new("GET", &format!("http://service.test:{port}/"));
    request.addresses = Some(vec!["127.0.0.1".parse().unwrap()]);
    request.max_reply_bytes = 1000;
    HttpTransport::new(None).unwrap().send(&request).await
}

#[tokio::test]
async fn a_reply_that_is_cut_off_or_missing_may_have_been_acted_on() {
    for answer in ["", "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf"] {
        assert!(matches!(send(serve(answer.into())).await, Err(Failure::MaybeSent(_))), "{answer}");
    }
}

#[tokio::test]
async fn an_oversized_reply_is_refused_whether_or_not_it_says_so() {
    for head in ["Content-Length: 99999999999", "Connection: close"] {
        let answer = format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{}", "x".repeat(1001));
        assert_eq!(send(serve(answer.into())).await, Err(Failure::TooLarge));
    }
}

#[tokio::test]
async fn the_transport_follows_no_redirect() {
    let answer = "HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n";
    assert_eq!(send(serve(answer.into())).await.unwrap().status, 302);
}
