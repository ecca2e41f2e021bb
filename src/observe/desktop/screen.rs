//! Keeps the notification true to what waits.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Once;
use std::time::Duration;

use notify_rust::error::Error;
use notify_rust::{Notification, Timeout};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::click::{NotOpened, Opener};
use super::waiting::{Announcement, Waiting, inert};
use crate::os::clock;
use crate::os::notifications::{CAN_REPLACE, CLICK, HEARS_CLICKS, Response, Shown};

/// Calls that arrive within this of a notification share the next.
const PAUSE: Duration = Duration::from_millis(if CAN_REPLACE { 500 } else { 10_000 });
/// A daemon may start after the gate, as at a login.
const RETRY: Duration = Duration::from_secs(if CAN_REPLACE { 5 } else { 10 });
const DAEMON_PATIENCE: Duration = Duration::from_secs(5);

enum News {
    /// To the notification of that number.
    Response(u64, Response),
    NotOpened(NotOpened),
}

struct Screen {
    shown: Option<Shown>,
    /// How many notifications have been sent.
    sent: u64,
    /// The newest call that has been announced.
    announced: u64,
    news: mpsc::UnboundedSender<News>,
}

/// Ends when the gate does.
pub async fn follow(mut waiting: watch::Receiver<Waiting>, opener: Opener) {
    let (news, mut heard) = mpsc::unbounded_channel();
    let mut screen = Screen { shown: None, sent: 0, announced: 0, news };
    let (mut is_stale, mut pause_ends) = (false, Instant::now());
    loop {
        tokio::select! {
            changed = waiting.changed() => match changed {
                Ok(()) => is_stale = true,
                Err(_) => return screen.close().await,
            },
            () = sleep_until(pause_ends), if is_stale => {
                let announcement = waiting.borrow_and_update().announcement();
                is_stale = screen.update(announcement).await.map_err(warn).is_err();
                pause_ends = Instant::now() + if is_stale { RETRY } else { PAUSE };
            }
            Some(news) = heard.recv() => match news {
                News::Response(_, Response::Clicked) => {
                    if let Some((session_id, approval)) = waiting.borrow().oldest() {
                        let news = screen.news.clone();
                        let fail = move |why| drop(news.send(News::NotOpened(why)));
                        opener.open(session_id, approval, fail);
                    }
                    // Some daemons would leave it up, with nobody listening for another click.
                    screen.close().await;
                }
                News::Response(to, Response::Closed) if to == screen.sent => screen.shown = None,
                News::Response(_, Response::Closed) => {}
                News::NotOpened(why) => explain(why).await,
            },
        }
    }
}

impl Screen {
    async fn update(&mut self, announcement: Option<Announcement>) -> Result<(), Error> {
        let Some(Announcement { title, body, newest, expires_at }) = announcement else {
            self.close().await;
            return Ok(());
        };
        // What was dismissed comes back only for a new call.
        if newest <= self.announced && !(CAN_REPLACE && self.shown.is_some()) {
            return Ok(());
        }
        let mut notification = notification(&title, &body);
        // So that it goes even if the gate is killed. The protocol's number is signed, and 0 is never.
        let left = clock::until(expires_at).as_millis().clamp(1, i32::MAX as u128);
        notification.timeout(Timeout::Milliseconds(left as u32));
        if HEARS_CLICKS {
            notification.action(CLICK, "Open");
        } else {
            notification.body(&format!("{body}\nTo decide, run: macp-mcp inbox"));
        }
        let (number, news) = (self.sent + 1, self.news.clone());
        let respond = move |response| drop(news.send(News::Response(number, response)));
        let shown = patiently(Shown::new(notification, self.shown.as_ref(), respond)).await?;
        (self.shown, self.sent, self.announced) = (Some(shown), number, self.announced.max(newest));
        Ok(())
    }

    async fn close(&mut self) {
        if let Some(shown) = self.shown.take() {
            patiently(shown.close()).await;
        }
    }
}

/// Whoever clicked is not reading the gate's log.
async fn explain(why: NotOpened) {
    tracing::warn!("a click on the notification did not open the inbox: {why}");
    show_once("The inbox did not open", &inert(&why.to_string())).await;
}

/// One that is never replaced or taken down. It says whether it was shown.
pub async fn show_once(title: &str, body: &str) -> bool {
    patiently(Shown::new(notification(title, body), None, drop)).await.map_err(warn).is_ok()
}

/// What it gives disconnects when `work` has ended.
pub fn on_a_thread<F: Future<Output = ()>>(
    work: impl FnOnce() -> F + Send + 'static,
) -> std::sync::mpsc::Receiver<()> {
    let (running, finished) = std::sync::mpsc::channel();
    let started = std::thread::Builder::new().spawn(move || {
        let _running = running;
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(work()),
            Err(error) => warn(error),
        }
    });
    started.map_or_else(warn, drop);
    finished
}

fn notification(title: &str, body: &str) -> Notification {
    Notification::new()
        .appname("macp-mcp")
        .icon("dialog-question")
        .summary(title)
        .body(body)
        .finalize()
}

/// A daemon that wakes up still acts on a request, so giving up would orphan a notification.
async fn patiently<T>(request: impl Future<Output = T>) -> T {
    let mut request = pin!(request);
    if let Ok(answer) = timeout(DAEMON_PATIENCE, &mut request).await {
        return answer;
    }
    warn("the notification daemon does not answer");
    request.await
}

pub fn warn(why: impl Display) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        tracing::warn!(
            "no desktop notification was shown ({why}); held calls still wait in `macp-mcp inbox`"
        );
    });
}
