//! The web console and `/comments.js`: files inside the binary. They need no token, and get their
//! data from the API.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

/// Trusted Types without any policy: the browser itself refuses to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
     connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
     require-trusted-types-for 'script'; trusted-types 'none'";

struct Asset {
    path: &'static str,
    media_type: &'static str,
    tag: &'static str,
    text: &'static str,
}

/// `build.rs` lists them from `clients/console/dist`.
const ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.iter().fold(Router::new(), |routes, asset| {
        routes.route(asset.path, get(async move |request: HeaderMap| asset.answer(&request)))
    })
}

impl Asset {
    /// A browser asks again at each visit, so that it never mixes the files of two versions.
    fn answer(&self, request: &HeaderMap) -> Response {
        let headers = [
            (ETAG, self.tag),
            (CACHE_CONTROL, "no-cache"),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        // It may be a list, and a proxy that compresses puts `W/` in front.
        let held = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
        if held.is_some_and(|tags| tags.contains(self.tag)) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, [(CONTENT_TYPE, self.media_type)], self.text).into_response()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    use axum::body::{Body, to_bytes};
    use axum::http::Request;
    use tower::ServiceExt;

    use super::*;

    async fn fetch(path: &str, held: &str) -> Response {
        let request = Request::get(path).header(IF_NONE_MATCH, held).body(Body::empty());
        routes::<()>().oneshot(request.unwrap()).await.unwrap()
    }

    fn files_under(path: &Path) -> Vec<PathBuf> {
        if path.is_file() {
            return vec![path.to_owned()];
        }
        fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect()
    }

    #[tokio::test]
    async fn every_file_is_served_with_its_type_and_the_policy() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../clients/console/dist");
        let files = files_under(&folder);
        assert_eq!(files.len(), ASSETS.len());
        for file in files {
            let path = format!("/{}", file.strip_prefix(&folder).unwrap().display());
            let path = path.replace("index.html", "");
            let (head, body) = fetch(&path, "").await.into_parts();
            assert_eq!(head.status, StatusCode::OK, "{path}");
            let header = |name| head.headers[name].to_str().unwrap();
            let extension = file.extension().unwrap().to_str().unwrap();
            assert!(
                header(CONTENT_TYPE).contains(&extension.replace("js", "javascript")),
                "{path}"
            );
            assert!(header(CONTENT_SECURITY_POLICY).starts_with("default-src 'none';"));
            assert!(!header(CONTENT_SECURITY_POLICY).contains("unsafe"));
            assert_eq!(header(REFERRER_POLICY), "no-referrer");
            assert_eq!(header(CACHE_CONTROL), "no-cache");
            assert_eq!(to_bytes(body, usize::MAX).await.unwrap(), fs::read(file).unwrap());
        }
    }

    #[tokio::test]
    async fn the_page_finds_its_files_under_any_prefix() {
        let base = url::Url::parse("https://relay.example/some/prefix/").unwrap();
        let page = ASSETS.iter().find(|asset| asset.path == "/").unwrap();
        let after = |attribute| page.text.split(attribute).skip(1);
        let links: Vec<_> = after(" href=\"").chain(after(" src=\"")).collect();
        assert!(!links.is_empty());
        for link in links {
            let url = base.join(link.split('"').next().unwrap()).unwrap();
            assert!(url.as_str().starts_with(base.as_str()), "{url} leaves the prefix");
            let path = url.path().strip_prefix("/some/prefix").unwrap();
            assert_eq!(fetch(path, "").await.status(), StatusCode::OK, "{url}");
        }
    }

    #[tokio::test]
    async fn only_an_unchanged_file_is_not_sent_again() {
        let tag = fetch("/", "").await.headers()[ETAG].to_str().unwrap().to_owned();
        for held in [tag.clone(), format!("\"other\", W/{tag}")] {
            assert_eq!(fetch("/", &held).await.status(), StatusCode::NOT_MODIFIED);
        }
        assert_eq!(fetch("/console/main.js", &tag).await.status(), StatusCode::OK);
    }

    #[tokio::test]
    async fn nothing_else_is_served() {
        for path in ["/console/", "/console/package.json", "/console/../package.json"] {
            assert_eq!(fetch(path, "").await.status(), StatusCode::NOT_FOUND, "{path}");
        }
    }
}
