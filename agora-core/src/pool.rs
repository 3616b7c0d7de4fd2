//! What many clients draw on: memory, or places for work in progress.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Caller, Code, Refusal, Rights};

/// How far into a pool's reserves a claimant may reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rank {
    /// Has proved nothing.
    Stranger,
    /// Has shown the client token, a passport or an agent's signature.
    Known,
    /// The operator, or the Node that runs the relay.
    Operator,
}

impl From<Rights> for Rank {
    fn from(rights: Rights) -> Self {
        match rights {
            Rights::Anonymous => Self::Stranger,
            Rights::Named(_) | Rights::Client => Self::Known,
            Rights::Operator => Self::Operator,
        }
    }
}

/// Who draws on a [`Pool`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Claimant<C = IpAddr> {
    /// What it has proved.
    pub rank: Rank,
    /// Whose share it uses. Each rank has its own. With `None`, only the pool's size binds it.
    pub client: Option<C>,
}

impl<C> Claimant<C> {
    /// The operator, who is held to no share.
    pub const OPERATOR: Self = Self { rank: Rank::Operator, client: None };
}

impl From<Caller> for Claimant {
    fn from(Caller { rights, is_local, address }: Caller) -> Self {
        let has_share = !is_local && rights != Rights::Operator;
        Self { rank: rights.into(), client: address.filter(|_| has_share).map(client_at) }
    }
}

/// The client that `address` counts as. One IPv6 subscriber has a whole /64.
pub fn client_at(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(address) => address.into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

/// The size of a [`Pool`].
#[derive(Debug, Clone, Copy)]
pub struct PoolSize {
    /// Strangers are refused once this much is in use.
    pub public: usize,
    /// Known clients may go this much further, and the operator as much again.
    pub reserve: usize,
    /// The most that one client may hold.
    pub share: usize,
}

/// A bounded amount, with a share for each client. Nothing queues for it.
#[derive(Debug, Clone)]
pub struct Pool<C = IpAddr>(Arc<Ledger<C>>);

#[derive(Debug)]
struct Ledger<C> {
    what: &'static str,
    size: PoolSize,
    used: Mutex<Used<C>>,
}

#[derive(Debug)]
struct Used<C> {
    total: usize,
    /// Only those who hold something.
    by_client: HashMap<Claimant<C>, usize>,
}

/// Part of a [`Pool`], which goes back when this is dropped.
#[derive(Debug)]
#[must_use]
pub struct Claim<C: Copy + Eq + Hash = IpAddr> {
    pool: Pool<C>,
    claimant: Claimant<C>,
    amount: usize,
}

impl<C: Copy + Eq + Hash + Display> Pool<C> {
    /// Refusals name `what`, a plural.
    pub fn new(what: &'static str, size: PoolSize) -> Self {
        let used = Mutex::new(Used { total: 0, by_client: HashMap::new() });
        Self(Arc::new(Ledger { what, size, used }))
    }

    /// Refuses as [`Code::RateLimited`] past the claimant's share, and as [`Code::Overloaded`]
    /// past the room for its rank.
    pub fn take(&self, claimant: Claimant<C>, amount: usize) -> Result<Claim<C>, Refusal> {
        let mut claim = Claim { pool: self.clone(), claimant, amount: 0 };
        claim.grow_to(amount)?;
        Ok(claim)
    }

    /// Books what is too late to refuse. It counts against later claims.
    pub fn overdraw(&self, claimant: Claimant<C>, amount: usize) -> Claim<C> {
        self.0.used.lock().add(claimant, amount);
        Claim { pool: self.clone(), claimant, amount }
    }

    /// Whether `amount` more fits the claimant's share, however full the pool is.
    pub fn check_share(&self, claimant: Claimant<C>, amount: usize) -> Result<(), Refusal> {
        self.0.check_share(&self.0.used.lock(), claimant, amount)
    }
}

impl<C: Copy + Eq + Hash + Display> Ledger<C> {
    fn check_share(&self, used: &Used<C>, by: Claimant<C>, more: usize) -> Result<(), Refusal> {
        let Some(client) = by.client else { return Ok(()) };
        let Self { what, size: PoolSize { share, .. }, .. } = self;
        if used.by_client.get(&by).unwrap_or(&0).saturating_add(more) > *share {
            let message = format!("{client} is at one client's limit of {share} {what}");
            return Err(Code::RateLimited.because(message));
        }
        Ok(())
    }

    fn check_room(&self, used: &Used<C>, rank: Rank, more: usize) -> Result<(), Refusal> {
        let Self { what, size: PoolSize { public, reserve, .. }, .. } = self;
        let room = public.saturating_add(reserve.saturating_mul(rank as usize));
        if used.total.saturating_add(more) > room {
            let message = format!("the relay is at its limit of {room} {what}");
            return Err(Code::Overloaded.because(message));
        }
        Ok(())
    }
}

impl<C: Copy + Eq + Hash> Used<C> {
    fn add(&mut self, claimant: Claimant<C>, amount: usize) {
        self.total += amount;
        if claimant.client.is_some() && amount > 0 {
            *self.by_client.entry(claimant).or_default() += amount;
        }
    }

    fn subtract(&mut self, claimant: Claimant<C>, amount: usize) {
        self.total -= amount;
        if let Some(held) = self.by_client.remove(&claimant).filter(|held| *held > amount) {
            self.by_client.insert(claimant, held - amount);
        }
    }
}

impl<C: Copy + Eq + Hash + Display> Claim<C> {
    /// Takes more, to hold `amount` in all. After a refusal it holds what it did.
    pub fn grow_to(&mut self, amount: usize) -> Result<(), Refusal> {
        let (ledger, more) = (&self.pool.0, amount.saturating_sub(self.amount));
        if more > 0 {
            let mut used = ledger.used.lock();
            ledger.check_share(&used, self.claimant, more)?;
            ledger.check_room(&used, self.claimant.rank, more)?;
            used.add(self.claimant, more);
            self.amount = amount;
        }
        Ok(())
    }

    /// Moves it to the share of `claimant`, once its holder has proved to be that.
    pub fn pass_to(&mut self, claimant: Claimant<C>) -> Result<(), Refusal> {
        let ledger = &self.pool.0;
        let mut used = ledger.used.lock();
        ledger.check_share(&used, claimant, self.amount)?;
        used.subtract(self.claimant, self.amount);
        used.add(claimant, self.amount);
        self.claimant = claimant;
        Ok(())
    }
}

impl<C: Copy + Eq + Hash> Drop for Claim<C> {
    fn drop(&mut self) {
        if self.amount > 0 {
            self.pool.0.used.lock().subtract(self.claimant, self.amount);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool() -> Pool<u8> {
        Pool::new("things", PoolSize { public: 10, reserve: 2, share: 4 })
    }

    fn client(rank: Rank, number: u8) -> Claimant<u8> {
        Claimant { rank, client: Some(number) }
    }

    fn refusal(pool: &Pool<u8>, claimant: Claimant<u8>, amount: usize) -> Option<Code> {
        pool.take(claimant, amount).err().map(|refusal| refusal.code())
    }

    #[test]
    fn a_client_is_held_to_its_share_and_others_are_not() {
        let (pool, greedy) = (pool(), client(Rank::Stranger, 1));
        let mut held = pool.take(greedy, 3).unwrap();
        assert_eq!(held.grow_to(5).unwrap_err().code(), Code::RateLimited);
        held.grow_to(4).unwrap();
        assert_eq!(refusal(&pool, greedy, 1), Some(Code::RateLimited));
        assert_eq!(refusal(&pool, client(Rank::Stranger, 2), 4), None);
        assert_eq!(refusal(&pool, client(Rank::Known, 1), 4), None);
        held.pass_to(client(Rank::Known, 9)).unwrap();
        assert_eq!(refusal(&pool, greedy, 4), None);
        assert_eq!(refusal(&pool, client(Rank::Known, 9), 1), Some(Code::RateLimited));
        drop(held);
        let used = pool.0.used.lock();
        assert_eq!((used.total, used.by_client.len()), (0, 0));
    }

    #[test]
    fn each_rank_has_room_that_the_lower_ones_cannot_take() {
        let pool = pool();
        let _crowd = pool.take(Claimant { rank: Rank::Stranger, client: None }, 10).unwrap();
        assert_eq!(refusal(&pool, client(Rank::Stranger, 1), 1), Some(Code::Overloaded));
        let _known = pool.take(client(Rank::Known, 1), 2).unwrap();
        assert_eq!(refusal(&pool, client(Rank::Known, 2), 1), Some(Code::Overloaded));
        assert_eq!(refusal(&pool, Claimant::OPERATOR, 2), None);
        assert_eq!(refusal(&pool, Claimant::OPERATOR, 3), Some(Code::Overloaded));
    }

    #[test]
    fn an_overdraft_counts_until_it_is_returned() {
        let (pool, debtor) = (pool(), client(Rank::Stranger, 1));
        let overdraft = pool.overdraw(debtor, 11);
        assert_eq!(refusal(&pool, client(Rank::Stranger, 2), 1), Some(Code::Overloaded));
        assert_eq!(refusal(&pool, debtor, 0), None);
        drop(overdraft);
        assert_eq!(refusal(&pool, debtor, 4), None);
    }
}
