//! One notification for each server that is found to differ from its pins.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use super::screen;
use super::waiting::inert;
use crate::observe::drift::{Drift, REVIEW, Untold};
use crate::text;

/// A handshake and the pages of a list come within this of each other, and share a notification.
const QUIET: Duration = Duration::from_millis(500);
const DRIFTS_NAMED: usize = 3;
const MAX_NAME_CHARS: usize = 60;

type News = (String, Vec<Drift>);

pub struct Announcer {
    queue: Sender<News>,
    /// Disconnects when the thread has nothing more to show.
    finished: Receiver<()>,
}

impl Announcer {
    pub fn start() -> Self {
        let (queue, news) = mpsc::channel();
        let finished = screen::on_a_thread(move || announce(news));
        Self { queue, finished }
    }

    pub fn tell(&self, server: &str, drifts: &[Drift]) {
        let _ = self.queue.send((server.to_owned(), drifts.to_vec()));
    }

    pub fn close(self, patience: Duration) {
        drop(self.queue);
        let _ = self.finished.recv_timeout(patience);
    }
}

/// It has its thread to itself, so it may block.
async fn announce(news: Receiver<News>) {
    while let Ok(first) = news.recv() {
        let mut by_server = BTreeMap::from([first]);
        while let Ok((server, drifts)) = news.recv_timeout(QUIET) {
            by_server.entry(server).or_default().extend(drifts);
        }
        for (server, drifts) in by_server {
            let Some(untold) = Untold::claim("desktop", drifts) else { continue };
            let show = |name: &str| inert(&text::shorten(name, MAX_NAME_CHARS));
            let title = format!("Server changed: {}", show(&server));
            let lines = untold.lines(DRIFTS_NAMED, show).join("\n");
            if !screen::show_once(&title, &format!("{lines}\nTo review, run: {REVIEW}")).await {
                untold.give_back();
            }
        }
    }
}
