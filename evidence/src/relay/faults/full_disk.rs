//! A data directory on a small tmpfs, in a mount namespace that only this run sees.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Stdio;

use agora_core::RecordId;
use anyhow::{Context, bail, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::Trial;
use super::reader::Reader;
use crate::relay::link;
use crate::relay::load::until;
use crate::relay::process::Process;
use crate::relay::server::{Server, Site};

const TOPIC: &str = "disk";
const DISK_MIB: u64 = 96;
/// What ballast leaves free. The first fills up before SQLite's first checkpoint, and the second
/// during a later one.
const ROOM_MIB: [u64; 2] = [2, 40];
const REFUSALS: usize = 50;

/// The mount lasts as long as the process that made it.
struct SmallDisk {
    _holder: Process,
    ballast: PathBuf,
}

impl SmallDisk {
    async fn under(site: Site) -> anyhow::Result<(Self, Site)> {
        fs::create_dir(site.data())?;
        let script =
            format!(r#"mount -t tmpfs -o size={DISK_MIB}m tmpfs "$0" && echo && exec cat"#);
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(site.data());
        let mut holder = Process::spawn(unshare.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let mounted = holder.child.stdout.as_mut().context("no pipe")?.read_u8().await;
        mounted.context("cannot mount a tmpfs; this needs user namespaces")?;
        let pid = holder.pid.to_string();
        let ballast = format!("/proc/{pid}/root{}/ballast", site.data().display()).into();
        // Entering would change the working directory, and lose a binary with a relative path.
        let enter =
            ["nsenter", "--target", &pid, "--user", "--mount", "--preserve-credentials", "--wd=."];
        Ok((Self { _holder: holder, ballast }, site.through(&enter)))
    }

    /// Takes up all the space there is, and then gives `mebibytes` back.
    fn leave(&self, mebibytes: u64) -> anyhow::Result<()> {
        let mut ballast = File::options().create(true).append(true).open(&self.ballast)?;
        match io::copy(&mut io::repeat(1), &mut ballast) {
            Err(error) if error.kind() == ErrorKind::StorageFull => {}
            other => bail!("the ballast did not fill the disk: {other:?}"),
        }
        Ok(ballast.set_len(ballast.metadata()?.len().saturating_sub(mebibytes << 20))?)
    }

    fn free(&self) -> io::Result<()> {
        fs::remove_file(&self.ballast)
    }
}

impl Trial {
    pub(super) async fn full_disk(&self) -> anyhow::Result<String> {
        let (disk, site) = SmallDisk::under(self.site("")?).await?;
        let (mut server, mut stored) = (site.start().await?, Vec::new());
        let mut stream = server.subscriber(&link::subscribe_path(TOPIC)).await?;
        self.free_by_erasing(&server, &disk).await?;
        for room in ROOM_MIB {
            disk.leave(room)?;
            self.fill_up(&server, &disk, &mut stored).await?;
            self.resume(&server, &disk, &mut stored).await?;
        }
        stream.receive(&stored).await?;

        disk.leave(0)?;
        self.fill_up(&server, &disk, &mut stored).await?;
        server = server.kill().await?.start().await.context("after SIGKILL on a full disk")?;
        self.fill_up(&server, &disk, &mut stored).await?;
        let site = server.stop().await?;
        disk.leave(0)?;
        server = site.start().await.context("after SIGTERM on a full disk")?;
        self.fill_up(&server, &disk, &mut stored).await?;
        self.resume(&server, &disk, &mut stored).await?;
        server.site.check(&server.site.data()).await?;
        Ok(format!(
            "Writes got 507 while pages, a stream and `/readyz` went on, and the status said \
             `degraded`. Writes resumed after an erasure, and after space was freed. The relay also started on \
             the full disk. It held exactly the {} acknowledged records.",
            stored.len()
        ))
    }

    /// Writes until the relay refuses, and checks what it does then.
    async fn fill_up(
        &self,
        server: &Server,
        disk: &SmallDisk,
        stored: &mut Vec<RecordId>,
    ) -> anyhow::Result<()> {
        let mut link = server.link().await?;
        loop {
            let batch = self.batch(TOPIC, 100);
            let answer = link.exchange(&batch.request).await?.expect(200)?;
            if answer.lines_with(507) == batch.ids.len() {
                break;
            }
            ensure!(answer.lines_with(201) == batch.ids.len(), "{}", answer.excerpt());
            stored.extend(batch.ids);
        }
        disk.leave(0)?;
        // A single record may still fit where a batch did not.
        let mut refused = 0;
        while refused < REFUSALS {
            match self.submit(&mut link, TOPIC).await? {
                (id, answer) if answer.status == 201 => stored.push(id),
                (_, answer) => refused += answer.expect(507).map(|_| 1)?,
            }
        }
        // At once: in a lull the relay empties its log, which may be room enough.
        ensure!(server.status().await?["status"] == "degraded", "the status hides a full disk");
        ensure!(
            Reader::of_all(&mut link, TOPIC).await?.seen == *stored,
            "pages have other records"
        );
        server.get("/readyz").await?.expect(200)?;
        Ok(())
    }

    async fn resume(
        &self,
        server: &Server,
        disk: &SmallDisk,
        stored: &mut Vec<RecordId>,
    ) -> anyhow::Result<()> {
        disk.free()?;
        recovery(server).await?;
        stored.push(self.publish(&mut server.link().await?, TOPIC).await?);
        Ok(())
    }

    /// Nothing but the relay's own records fills the disk, and nothing else is there to delete.
    async fn free_by_erasing(&self, server: &Server, disk: &SmallDisk) -> anyhow::Result<()> {
        let mut link = server.link().await?;
        while link.exchange(&self.batch("junk", 500).request).await?.lines_with(507) == 0 {}
        let token = fs::read_to_string(disk.ballast.with_file_name("operator.token"))?;
        let erase = format!(
            "POST /v1/agora/operator/records/erase?topic=junk HTTP/1.1\r\nhost: localhost\r\n\
             authorization: Bearer {}\r\n\r\n",
            token.trim()
        );
        while server.held().await? > 0 {
            link.exchange(erase.as_bytes()).await?.expect(200).context("erasing on a full disk")?;
        }
        recovery(server).await
    }
}

async fn recovery(server: &Server) -> anyhow::Result<()> {
    until("the status to be ok", async || Ok(server.status().await?["status"] == "ok")).await
}
