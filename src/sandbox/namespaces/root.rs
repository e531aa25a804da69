//! Builds the file system that a command of the first tier sees, and makes it the root.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use ascender_actors::model::{Doing, Result};
use rustix::fs::{CWD, FileType, Mode, fstat};
use rustix::mount::{
    MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
    mount_change, mount_remount, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, pivot_root, umask};

use super::Mounts;
use crate::sandbox::plan::Plan;
use crate::sandbox::view::{Access, access_at};
use crate::sandbox::{HOME, TREE, sys};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/tmp", "../tmp"),
];

const WRITABLE: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// `owners` maps the owner's files to the command's user, where those differ.
pub fn build(plan: &Plan, mounts: &Mounts, owners: Option<BorrowedFd>) -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).doing("make mounts private")?;
    // The host's paths are copied first, so that none of them holds a mount made below.
    let mut host = Vec::new();
    for (path, &access) in plan.access.iter().filter(|(path, _)| !path.starts_with(&plan.places.tree)) {
        match host_mount(path, access, owners) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            copy => host.push((path, copy.doing(format_args!("show {}", path.display()))?)),
        }
    }
    umask(Mode::from_raw_mode(0o022));
    stage(plan, mounts, owners).doing("mount the workspace as an overlay")?;
    basics(&plan.devices).doing("mount /tmp, /dev and /proc")?;

    let mut blank = vec![PathBuf::from("root")];
    for (path, copy) in host {
        match copy {
            Some(copy) => attach(copy, &inside(path)),
            None if path.is_dir() => tmpfs(&inside(path), "mode=755").map(|()| blank.push(inside(path))),
            None => show_text("", &inside(path)),
        }
        .doing(format_args!("mount {}", path.display()))?;
    }
    for (path, target) in mounts.links.iter().filter(|(path, _)| !access_at(&plan.access, path).is_visible()) {
        link(path, target).doing(format_args!("link {}", path.display()))?;
    }
    for (path, text) in &mounts.files {
        show_text(text, &inside(path)).doing(format_args!("mount {}", path.display()))?;
    }
    // Last, so that no mount point is looked up through files that a command has written.
    for (child, path) in [(HOME, &plan.places.home), (TREE, &plan.places.tree)] {
        bind(&Path::new("merged").join(child), &inside(path), WRITABLE)
            .doing(format_args!("mount the workspace at {}", path.display()))?;
    }
    pivot(&blank).doing("change the root")
}

/// A detached copy of a visible path; `None` for one to be covered.
fn host_mount(path: &Path, access: Access, owners: Option<BorrowedFd>) -> io::Result<Option<OwnedFd>> {
    let (flags, owners) = match access {
        Access::Private | Access::Secret => return path.symlink_metadata().map(|_| None),
        Access::System => (READ_ONLY, None),
        Access::Read => (READ_ONLY, owners),
        Access::Write => (WRITABLE, owners),
    };
    // Not every file system can map owners. What any user may read is then still there.
    detached(path, flags, owners).or_else(|_| detached(path, flags, None)).map(Some)
}

/// Makes a memory file system the working folder, with the overlay at `merged` and the new root at `root`.
/// The layers are mounted there under numbers, so no character of their paths reaches the overlay's options.
fn stage(plan: &Plan, mounts: &Mounts, owners: Option<BorrowedFd>) -> io::Result<()> {
    let layers =
        mounts.layers.iter().map(|layer| detached(layer, READ_ONLY, owners)).collect::<io::Result<Vec<_>>>()?;
    let workspace = detached(&mounts.workspace, WRITABLE, owners)?;
    // One page over the limit, so that filling it counts as passing the limit.
    tmpfs(&mounts.workspace, &format!("mode=755,size={}", plan.limits.memory.min(1 << 60) + 4096))?;
    chdir(&mounts.workspace)?;

    let numbers: Vec<_> = (0..layers.len()).map(|number| number.to_string()).collect();
    layers.into_iter().zip(&numbers).try_for_each(|(layer, number)| attach(layer, Path::new(number)))?;
    attach(workspace, Path::new("own"))?;
    // Without `volatile`, unmounting would flush the whole disk.
    let options = format!("lowerdir={},upperdir=own/upper,workdir=own/work,userxattr,volatile", numbers.join(":"));
    mount_new("overlay", Path::new("merged"), PLAIN, &options)?;
    tmpfs(Path::new("root"), "mode=755")
}

fn basics(granted: &[PathBuf]) -> io::Result<()> {
    for (folder, path) in [("tmp", "/tmp"), ("shm", "/dev/shm")] {
        fs::create_dir(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o1777))?;
        bind(Path::new(folder), &inside(path), WRITABLE)?;
    }
    for device in
        DEVICES.iter().map(Path::new).chain(granted.iter().map(PathBuf::as_path)).filter(|device| device.exists())
    {
        bind(device, &inside(device), MountAttrFlags::MOUNT_ATTR_RDONLY)?;
    }
    LINKS.iter().try_for_each(|(path, target)| link(Path::new(path), Path::new(target)))?;
    mount_new("devpts", &inside("/dev/pts"), MountFlags::NOSUID | MountFlags::NOEXEC, "newinstance,ptmxmode=666")?;
    mount_new("proc", &inside("/proc"), PLAIN | MountFlags::NOEXEC, "")
}

fn pivot(blank: &[PathBuf]) -> io::Result<()> {
    for folder in blank {
        mount_remount(folder, MountFlags::BIND | MountFlags::RDONLY | PLAIN, "")?;
    }
    chdir("root")?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    Ok(chdir("/")?)
}

/// Where a path of the new root is while that is being built.
fn inside(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    Path::new("root").join(path.strip_prefix("/").unwrap_or(path))
}

fn detached(path: &Path, flags: MountAttrFlags, owners: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let copy = open_tree(CWD, path, how)?;
    sys::set_mount_flags(copy.as_fd(), flags, owners)?;
    Ok(copy)
}

fn attach(copy: OwnedFd, at: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(fstat(&copy)?.st_mode).is_dir() {
        fs::create_dir_all(at)?;
    } else if at.symlink_metadata().is_err() {
        at.parent().map(fs::create_dir_all).transpose()?;
        File::create_new(at)?;
    }
    Ok(move_mount(copy, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn bind(source: &Path, at: &Path, flags: MountAttrFlags) -> io::Result<()> {
    attach(detached(source, flags, None)?, at)
}

fn mount_new(kind: &str, at: &Path, flags: MountFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(at)?;
    Ok(mount(kind, at, kind, flags, CString::new(options)?.as_c_str())?)
}

fn tmpfs(at: &Path, options: &str) -> io::Result<()> {
    mount_new("tmpfs", at, PLAIN, options)
}

fn show_text(text: &str, at: &Path) -> io::Result<()> {
    let source = Path::new("text").join(at);
    source.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&source, text)?;
    bind(&source, at, READ_ONLY)
}

/// Where the sandbox has something of its own at `path`, that stays.
fn link(path: &Path, target: &Path) -> io::Result<()> {
    let at = inside(path);
    at.parent().map(fs::create_dir_all).transpose()?;
    match symlink(target, at) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
