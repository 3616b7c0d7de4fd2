//! Databases that were damaged while the relay was stopped.

use std::fs;

use anyhow::{Context, bail, ensure};

use super::Trial;
use super::checkpoints::Checkpoints;
use super::reader::Reader;
use crate::relay::load::until;
use crate::relay::server::Site;

const TOPIC: &str = "damage";
const RELAY: &str = "agora.sqlite";
const VAULT: &str = "agora-vault.v1.sqlite";

type Harm = fn(&mut Vec<u8>);

/// What a start notices, without reading the whole file.
const PLAIN: [(&str, Harm); 4] = [
    ("an overwritten header", |file| file[..100].fill(b'x')),
    ("an overwritten schema", |file| file[100..4096].fill(0xff)),
    ("a file cut in half", |file| file.truncate(file.len() / 2)),
    ("a file of text", |file| *file = b"not a database\n".repeat(500)),
];

impl Trial {
    pub(super) async fn damage(&self) -> anyhow::Result<String> {
        let server = self.site("")?.start().await?;
        let stored = self.fill(&server, TOPIC, 5000).await?;
        // Nothing may be left for a start to write: a checkpoint seals the full tiles, and the
        // first sweep gives the free pages back.
        Checkpoints::new(TOPIC).note(&mut server.link().await?).await?;
        let server = server.stop().await?.start().await?;
        until("a sweep", async || Ok(server.status().await?["activity"]["last_sweep"].is_object()))
            .await?;
        let mut site = server.stop().await?;
        for name in [RELAY, VAULT] {
            let path = site.data().join(name);
            let sound = fs::read(&path)?;
            for (harm, apply) in PLAIN {
                let mut damaged = sound.clone();
                apply(&mut damaged);
                fs::write(&path, &damaged)?;
                is_refused(&site, name).await.with_context(|| format!("{name}, {harm}"))?;
                ensure!(fs::read(&path)? == damaged, "{name} with {harm} was changed");
            }
            fs::write(&path, sound)?;
        }

        let path = site.data().join(RELAY);
        let sound = fs::read(&path)?;
        let mut damaged = sound.clone();
        damaged[sound.len() / 2..][..64 << 10].fill(0xff);
        fs::write(&path, &damaged)?;
        site = self.meet_deep_damage(site).await.context("overwritten pages")?;
        ensure!(fs::read(&path)? == damaged, "{RELAY} with overwritten pages was changed");

        fs::write(&path, sound)?;
        let server = site.start().await?;
        let restored = Reader::of_all(&mut server.link().await?, TOPIC).await?;
        ensure!(restored.seen == stored, "the restored file has other records");
        Ok(format!(
            "`serve` and `check` refused {} damaged files, each by name and with the remedy. \
             With 64 KiB overwritten deep in the file, `check` failed; the relay started, answered \
             500 where it met the damage, and took no write after that. No file changed by a byte.",
            2 * PLAIN.len()
        ))
    }

    async fn meet_deep_damage(&self, site: Site) -> anyhow::Result<Site> {
        ensure!(site.check(&site.data()).await.is_err(), "agora check finds nothing");
        let server = site.start().await?;
        let mut link = server.link().await?;
        let Err(error) = Reader::of_all(&mut link, TOPIC).await else {
            bail!("all pages are served")
        };
        ensure!(format!("{error:#}").contains("got 500"), error);
        ensure!(server.status().await?["status"] == "degraded", "the status hides the damage");
        self.submit(&mut link, TOPIC)
            .await?
            .1
            .expect(500)
            .context("a write after the damage was met")?;
        server.stop().await
    }
}

async fn is_refused(site: &Site, name: &str) -> anyhow::Result<()> {
    let serving = site.launch().await.err().context("the relay starts")?;
    let checking = site.check(&site.data()).await.err().context("agora check finds nothing")?;
    for said in [serving, checking].map(|error| error.to_string()) {
        ensure!(said.contains(name) && said.contains("restore a backup"), "unclear: {said}");
    }
    Ok(())
}
