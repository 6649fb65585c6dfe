//! The process that holds a run's network, in which there is only the loopback device.
//!
//! A socket stays in the network that it was made in. So this process makes them, and the supervisor uses them.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use super::become_owner;
use super::errors::{checked, during};
use crate::sandbox::network::{NAMED_ADDRESSES, SocketKind};
use crate::sandbox::outside::descriptors;

/// Returns when the supervisor closes the socket that is this process's input.
pub fn hold_network() -> io::Result<()> {
    become_owner(rustix::thread::UnshareFlags::NEWNET)?;
    during("set up a network", configure_loopback())?;
    let supervisor = std::io::stdin();
    let mut wanted = [0];
    while rustix::io::read(&supervisor, &mut wanted)? == 1 {
        match SocketKind::ALL.get(usize::from(wanted[0])).map(|kind| kind.create()) {
            Some(Ok(socket)) => descriptors::send(supervisor.as_fd(), &[socket.as_fd()])?,
            _ => descriptors::send(supervisor.as_fd(), &[])?,
        }
    }
    Ok(())
}

fn configure_loopback() -> io::Result<()> {
    let socket = SocketKind::Udp.create()?;
    let configure = |device: &[u8], request, fill: &dyn Fn(&mut libc::ifreq)| {
        // SAFETY: all zeros are a valid `ifreq`.
        let mut settings: libc::ifreq = unsafe { std::mem::zeroed() };
        settings.ifr_name.iter_mut().zip(device).for_each(|(place, &byte)| *place = byte as libc::c_char);
        fill(&mut settings);
        // SAFETY: each of these requests takes a pointer to an `ifreq`.
        checked(unsafe { libc::ioctl(socket.as_raw_fd(), request as _, &settings) }).map(drop)
    };
    let set_address = |request, address: Ipv4Addr| {
        let mut sa_data = [0; 14];
        sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as libc::c_char));
        let address = libc::sockaddr { sa_family: libc::AF_INET as libc::sa_family_t, sa_data };
        configure(b"lo:1", request, &|settings| settings.ifr_ifru.ifru_addr = address)
    };
    configure(b"lo", libc::SIOCSIFFLAGS, &|settings| settings.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short)?;
    set_address(libc::SIOCSIFADDR, NAMED_ADDRESSES)?;
    set_address(libc::SIOCSIFNETMASK, Ipv4Addr::new(255, 255, 0, 0))?;
    // These ports are the run's own, and so need no privilege.
    let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    Ok(())
}
