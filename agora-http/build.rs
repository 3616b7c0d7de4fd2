//! Lists the console's files for `api/console.rs`, each with its media type and its entity tag.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The bundles are committed, so that this build needs no Node.
const CONSOLE: &str = "../clients/console/dist";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_SERVER").is_none() {
        return Ok(());
    }
    let mut list = String::new();
    let served = [("/", "index.html"), ("/comments.js", "comments.js"), ("/console", "console")];
    for (route, name) in served {
        println!("cargo::rerun-if-changed={CONSOLE}/{name}");
        describe(&mut list, route, &Path::new(CONSOLE).join(name))?;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    fs::write(out.join("console.rs"), format!("&[\n{list}]"))
}

/// Adds the file at `path`, or all under it but for what editors leave there.
fn describe(list: &mut String, route: &str, path: &Path) -> io::Result<()> {
    if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().display().to_string()));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| !name.starts_with(['.', '#']) && !name.ends_with('~'));
        names.sort();
        return names
            .iter()
            .try_for_each(|name| describe(list, &format!("{route}/{name}"), &path.join(name)));
    }
    let media_type = match path.extension().and_then(|extension| extension.to_str()) {
        Some("css") => "text/css",
        Some("html") => "text/html",
        Some("js") => "text/javascript",
        Some("svg") => "image/svg+xml",
        _ => return Err(io::Error::other(format!("give {} a media type", path.display()))),
    };
    let text = fs::read_to_string(path)?;
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    let tag = format!("\"{:016x}\"", hasher.finish());
    let media_type = format!("{media_type}; charset=utf-8");
    writeln!(
        list,
        "Asset {{ path: {route:?}, media_type: {media_type:?}, tag: {tag:?}, text: {text:?} }},"
    )
    .map_err(io::Error::other)
}
