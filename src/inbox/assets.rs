//! The page, built into the binary. It holds no data, so it needs no secret.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

const ASSETS: &[(&str, &str, &str)] = &[
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/wrap.svg", "image/svg+xml", include_str!("assets/wrap.svg")),
    ("/page.css", STYLE, include_str!("assets/page.css")),
    ("/card.css", STYLE, include_str!("assets/card.css")),
    ("/text.css", STYLE, include_str!("assets/text.css")),
    ("/api.js", SCRIPT, include_str!("assets/api.js")),
    ("/arguments.js", SCRIPT, include_str!("assets/arguments.js")),
    ("/banner.js", SCRIPT, include_str!("assets/banner.js")),
    ("/card.js", SCRIPT, include_str!("assets/card.js")),
    ("/diff.js", SCRIPT, include_str!("assets/diff.js")),
    ("/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/enrol.js", SCRIPT, include_str!("assets/enrol.js")),
    ("/feed.js", SCRIPT, include_str!("assets/feed.js")),
    ("/folds.js", SCRIPT, include_str!("assets/folds.js")),
    ("/history.js", SCRIPT, include_str!("assets/history.js")),
    ("/keys.js", SCRIPT, include_str!("assets/keys.js")),
    ("/list.js", SCRIPT, include_str!("assets/list.js")),
    ("/main.js", SCRIPT, include_str!("assets/main.js")),
    ("/many.js", SCRIPT, include_str!("assets/many.js")),
    ("/notify.js", SCRIPT, include_str!("assets/notify.js")),
    ("/offer.js", SCRIPT, include_str!("assets/offer.js")),
    ("/passkey.js", SCRIPT, include_str!("assets/passkey.js")),
    ("/permits.js", SCRIPT, include_str!("assets/permits.js")),
    ("/record.js", SCRIPT, include_str!("assets/record.js")),
    ("/route.js", SCRIPT, include_str!("assets/route.js")),
    ("/secret.js", SCRIPT, include_str!("assets/secret.js")),
    ("/signin.js", SCRIPT, include_str!("assets/signin.js")),
    ("/status.js", SCRIPT, include_str!("assets/status.js")),
    ("/votes.js", SCRIPT, include_str!("assets/votes.js")),
];

/// `team` is the origin at which a gateway's approvers sign in.
pub fn routes(team: Option<&str>) -> Router {
    let body = team.map_or("<body>".to_owned(), |origin| format!(r#"<body data-team="{origin}">"#));
    let page = axum::response::Html(include_str!("assets/index.html").replacen("<body>", &body, 1));
    ASSETS.iter().fold(Router::new().route("/", get(page)), |router, &(path, kind, body)| {
        router.route(path, get(([(CONTENT_TYPE, kind)], body)))
    })
}
