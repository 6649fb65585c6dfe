//! Asking macOS about processes directly, which costs far less than starting `ps`.

use std::mem::MaybeUninit;

const MOST_PROCESSES: usize = 1 << 15;

/// The id, the parent and the start time of each live process that this user may ask about.
pub fn own_processes() -> impl Iterator<Item = (u32, u32, String)> {
    let mut ids: Vec<libc::c_int> = vec![0; MOST_PROCESSES];
    // SAFETY: the buffer is as large as the call is told.
    let count = unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as libc::c_int) };
    ids.truncate(usize::try_from(count).unwrap_or(0));
    ids.into_iter().filter_map(|id| {
        let (mut facts, size) =
            (MaybeUninit::<libc::proc_bsdinfo>::zeroed(), size_of::<libc::proc_bsdinfo>() as libc::c_int);
        // SAFETY: as above, and the struct holds only numbers, for which zero is valid.
        let (written, facts) = unsafe {
            (libc::proc_pidinfo(id, libc::PROC_PIDTBSDINFO, 0, facts.as_mut_ptr().cast(), size), facts.assume_init())
        };
        let started = format!("{}.{}", facts.pbi_start_tvsec, facts.pbi_start_tvusec);
        (written == size && facts.pbi_status != libc::SZOMB).then_some((facts.pbi_pid, facts.pbi_ppid, started))
    })
}
