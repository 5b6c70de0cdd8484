//! Decides about one job's connections, for the broker and the proxy alike.

use std::{
    collections::BTreeSet,
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
};

use parking_lot::Mutex;

use super::{
    Destination, Place, Policy,
    destination::{Listener, is_public, loopback},
    system::Listeners,
};

/// How many refusals are kept for the job's report.
const MOST_REFUSALS: usize = 8;

/// Has a person decide, and returns whether they allowed the connection. It may block for a long time.
pub type Ask = Box<dyn Fn(&Destination) -> bool + Send + Sync>;

pub struct Network {
    pub policy: Policy,
    pub listeners: Listeners,
    ask: Ask,
    /// What the job has tried to reach and could not.
    refused: Mutex<BTreeSet<String>>,
}

/// Who could accept a connection to this port of `localhost`. Another program counts before the project's jobs.
pub fn listener_at(port: u16, place: &Place) -> io::Result<Listener> {
    let (listeners, [first, second]) = (Listeners::of(place), loopback(port));
    Ok(listeners.at_port(first)?.max(listeners.at_port(second)?))
}

impl Network {
    pub fn new(policy: Policy, ask: Ask) -> Self {
        Self { listeners: Listeners::of(&policy.place), policy, ask, refused: Mutex::default() }
    }

    /// Fails unless the job may connect to the address.
    pub fn admit(&self, address: SocketAddr) -> io::Result<()> {
        let destination = Destination::of_address(address);
        if destination.is_among(&self.policy.hosts) || destination.is_among(&self.policy.granted) {
            return Ok(());
        }
        match if destination.is_local() { self.listeners.at_port(address)? } else { Listener::Other } {
            Listener::Own => Ok(()),
            // Polling for a server that is still starting must ask nothing.
            Listener::Nobody => Err(rustix::io::Errno::CONNREFUSED.into()),
            Listener::Other => self.ask(&destination),
        }
    }

    /// Fails unless the job may reach the host. No name is looked up before this, since a lookup can carry data.
    pub fn admit_name(&self, destination: &Destination) -> io::Result<()> {
        let is_listed =
            destination.is_among(&self.policy.hosts) || destination.is_among(&self.policy.granted);
        if is_listed { Ok(()) } else { self.ask(destination) }
    }

    /// The addresses of an admitted name that the job may connect to. Whoever owns a name can point it at the
    /// user's own network, so unless the name is configured, a private address has to be admitted as well.
    pub fn resolve(&self, destination: &Destination) -> io::Result<Vec<SocketAddr>> {
        let host = destination.host.trim_matches(['[', ']']);
        let mut addresses: Vec<_> = (host, destination.port).to_socket_addrs()?.collect();
        if destination.is_among(&self.policy.hosts) || host.parse::<IpAddr>().is_ok() {
            return Ok(addresses);
        }
        let first = addresses.first().copied();
        addresses.retain(|address| is_public(address.ip()));
        match first.filter(|_| addresses.is_empty()) {
            Some(private) => self.admit(private).map(|()| vec![private]),
            None => Ok(addresses),
        }
    }

    fn ask(&self, destination: &Destination) -> io::Result<()> {
        // The refusal is noted first, because the job may give up and end before anybody has answered.
        let name = destination.to_string();
        let error = self.refuse(name.clone());
        if !(self.ask)(destination) {
            return Err(error);
        }
        self.refused.lock().remove(&name);
        Ok(())
    }

    /// Notes something that the job may not reach, and returns the error to give it.
    pub fn refuse(&self, name: String) -> io::Error {
        let mut refused = self.refused.lock();
        if refused.len() < MOST_REFUSALS {
            refused.insert(name);
        }
        rustix::io::Errno::ACCESS.into()
    }

    pub fn refusals(&self) -> Vec<String> {
        self.refused.lock().iter().cloned().collect()
    }
}
