//! Desktop notifications, whose abilities differ between systems.

use notify_rust::{Notification, NotificationResponse};

pub use self::system::*;

/// The action that a click on the notification itself invokes.
pub const CLICK: &str = "default";

/// How a notification left the screen.
pub enum Response {
    Clicked,
    Closed,
}

#[cfg_attr(target_os = "macos", allow(dead_code))]
fn response(to: &NotificationResponse) -> Response {
    match to {
        NotificationResponse::Default | NotificationResponse::Action(_) => Response::Clicked,
        _ => Response::Closed,
    }
}

#[cfg(all(unix, not(target_os = "macos")))]
mod system {
    use std::sync::Arc;

    use notify_rust::NotificationHandle;
    use notify_rust::error::Result;
    use tokio::task::JoinSet;

    use super::{Notification, Response, response};

    pub const CAN_REPLACE: bool = true;
    pub const HEARS_CLICKS: bool = true;

    pub struct Shown {
        handle: Arc<NotificationHandle>,
        /// Dropping it stops the listening.
        _listener: JoinSet<()>,
    }

    impl Shown {
        pub async fn new(
            mut notification: Notification,
            replaced: Option<&Self>,
            respond: impl FnOnce(Response) + Send + 'static,
        ) -> Result<Self> {
            if let Some(replaced) = replaced {
                notification.id(replaced.handle.id());
            }
            let handle = Arc::new(notification.show_async().await?);
            let heard = handle.clone();
            let listen =
                async move { heard.wait_for_action_async(|to| respond(response(to))).await };
            Ok(Self { handle, _listener: JoinSet::from_iter([listen]) })
        }

        pub async fn close(self) {
            self.handle.close_async().await;
        }
    }
}

#[cfg(any(windows, target_os = "macos"))]
mod system {
    use notify_rust::error::Result;

    use super::{Notification, Response};

    pub const CAN_REPLACE: bool = false;
    /// macOS delivers clicks only to an application's main run loop, and a gate has none.
    pub const HEARS_CLICKS: bool = cfg!(windows);

    pub struct Shown;

    impl Shown {
        #[cfg(windows)]
        pub async fn new(
            notification: Notification,
            _: Option<&Self>,
            respond: impl FnOnce(Response) + Send + 'static,
        ) -> Result<Self> {
            let handle = notification.show()?;
            let hear = move |to: &notify_rust::NotificationResponse| respond(super::response(to));
            std::thread::spawn(move || drop(handle.wait_for_response(hear)));
            Ok(Self)
        }

        #[cfg(target_os = "macos")]
        pub async fn new(
            notification: Notification,
            _: Option<&Self>,
            _: impl FnOnce(Response) + Send + 'static,
        ) -> Result<Self> {
            // A notification needs an application to come from. Only the first call succeeds.
            let _ = notify_rust::set_application("com.apple.Terminal");
            // Dropping the handle sends it.
            notification.show().map(|_| Self)
        }

        pub async fn close(self) {}
    }
}
