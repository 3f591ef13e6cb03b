//! Replacing a folder's results whole, and never touching a file that retrysim did not write.
//!
//! New files are written to a staging folder first. A folder that holds nothing but results is then
//! swapped for it in one step. In any other, all old results move out before any new one moves in, so
//! the two are never mixed, and a failure moves them back.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::bundle::{Bundle, Content};
use crate::error::{Error, Result};
use crate::scenario::FORMAT;

/// Lists the files that retrysim wrote in a folder.
const MANIFEST: &str = ".retrysim";
const STAGING: &str = ".retrysim-new";
const RETIRED: &str = ".retrysim-old";

impl Bundle {
    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        let names: BTreeSet<String> = self.0.iter().map(|(name, _)| name.clone()).collect();
        let existed = folder.exists();
        fs::create_dir_all(folder).map_err(Error::writing(folder))?;
        let real = folder.canonicalize().map_err(Error::writing(folder))?;
        // The parent is locked because the folder itself may be swapped. Not every system can lock one.
        let _lock =
            File::open(real.parent().unwrap_or(&real)).and_then(|parent| parent.lock().map(|()| parent));
        let old = written_before(&real);
        refuse_foreign(folder, names.iter().map(String::as_str), &old)?;
        let saved = match self.swap_in(&real, &names, &old) {
            Ok(false) => self.move_in(&real, &names, &old),
            other => other.map(drop),
        };
        if saved.is_err() && !existed {
            let _ = fs::remove_dir(&real);
        }
        saved.map_err(Error::writing(folder))
    }

    fn stage(&self, staging: &Path, names: &BTreeSet<String>) -> io::Result<()> {
        for (name, content) in &self.0 {
            match content {
                Content::Bytes(bytes) => fs::write(staging.join(name), bytes)?,
                Content::CopyOf(path) => {
                    _ = io::copy(&mut File::open(path)?, &mut File::create(staging.join(name))?)?
                }
            }
        }
        fs::write(staging.join(MANIFEST), manifest(names))
    }

    /// False if this folder or this system does not allow a swap.
    fn swap_in(&self, folder: &Path, names: &BTreeSet<String>, old: &BTreeSet<String>) -> io::Result<bool> {
        let is_own = |name: &str| old.contains(name) || [MANIFEST, STAGING, RETIRED].contains(&name);
        let only_results = || {
            fs::read_dir(folder)
                .is_ok_and(|mut all| all.all(|e| e.is_ok_and(|e| e.file_name().to_str().is_some_and(is_own))))
        };
        // A shell that stands in the folder would be left in a deleted one.
        let stands_in_it = std::env::current_dir().is_ok_and(|here| here.starts_with(folder));
        let Some(name) = folder.file_name().filter(|_| !stands_in_it && only_results()) else {
            return Ok(false);
        };
        let Ok(staging) = Scratch::new(folder.with_file_name(format!(".{}{STAGING}", name.display()))) else {
            return Ok(false);
        };
        self.stage(&staging.0, names)?;
        let alike = fs::metadata(folder).and_then(|old| fs::set_permissions(&staging.0, old.permissions()));
        Ok(alike.is_ok() && only_results() && exchange(&staging.0, folder).is_ok())
    }

    fn move_in(&self, folder: &Path, names: &BTreeSet<String>, old: &BTreeSet<String>) -> io::Result<()> {
        let (staging, retired) = (Scratch::new(folder.join(STAGING))?, Scratch::new(folder.join(RETIRED))?);
        self.stage(&staging.0, names)?;
        // Until the end the manifest owns both sets, so that after a kill the next run can clear up.
        fs::write(staging.0.join(RETIRED), manifest(&(old | names)))?;
        fs::rename(staging.0.join(RETIRED), folder.join(MANIFEST))?;
        let out = old
            .iter()
            .filter(|name| folder.join(name).is_file())
            .map(|name| (folder.join(name), retired.0.join(name)));
        let into = names
            .iter()
            .map(String::as_str)
            .chain([MANIFEST])
            .map(|name| (staging.0.join(name), folder.join(name)));
        let moves: Vec<(PathBuf, PathBuf)> = out.chain(into).collect();
        for (done, (from, to)) in moves.iter().enumerate() {
            if let Err(error) = fs::rename(from, to) {
                moves[..done].iter().rev().for_each(|(from, to)| drop(fs::rename(to, from)));
                let _ = fs::write(folder.join(MANIFEST), manifest(old));
                return Err(error);
            }
        }
        Ok(())
    }
}

/// Fails now, and not after the slow work, if results could not be saved there.
pub(crate) fn check_usable(folder: &Path) -> Result<()> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    if !nearest.is_dir() {
        return Err(Error::usage(
            format!("{} is a file, not a folder", nearest.display()),
            "give `--out` a folder",
        ));
    }
    tempfile::tempfile_in(nearest).map_err(Error::writing(folder))?;
    // The manifest is read again if a name looks foreign, in case another run has just saved here.
    let check = || refuse_foreign(folder, ["scenario.toml", "runs.csv"].into_iter(), &written_before(folder));
    check().or_else(|_| check())
}

fn refuse_foreign<'a>(
    folder: &Path,
    mut names: impl Iterator<Item = &'a str>,
    old: &BTreeSet<String>,
) -> Result<()> {
    match names.find(|name| !old.contains(*name) && folder.join(name).symlink_metadata().is_ok()) {
        Some(name) => Err(Error::usage(
            format!(
                "{} was not written by retrysim, and the results would replace it",
                folder.join(name).display()
            ),
            "move it, or give `--out` another folder",
        )),
        None => Ok(()),
    }
}

fn manifest(names: &BTreeSet<String>) -> String {
    names.iter().fold(format!("# retrysim results, format {FORMAT}\n"), |text, name| text + name + "\n")
}

/// Only plain names count, so that no manifest can reach outside its folder.
fn written_before(folder: &Path) -> BTreeSet<String> {
    let is_plain = |name: &&str| {
        !name.starts_with('.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let text = fs::read_to_string(folder.join(MANIFEST)).unwrap_or_default();
    text.lines().filter(is_plain).filter(|name| folder.join(name).is_file()).map(String::from).collect()
}

/// A working folder that is removed when it is dropped. One left by a killed run is cleared first.
struct Scratch(PathBuf);

impl Scratch {
    fn new(path: PathBuf) -> io::Result<Scratch> {
        let _ = fs::remove_dir_all(&path);
        fs::create_dir(&path).map(|()| Scratch(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
