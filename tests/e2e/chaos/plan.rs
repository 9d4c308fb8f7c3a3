//! What happens in each round, and in which order. It depends on the seed alone.

use std::time::Duration;

use fastrand::Rng;
use stack::prelude::*;

use super::mishap::Mishap;
use crate::faults::scene::{Victim, foreign_warning};

pub const VICTIMS: usize = 10;
const FURTHER_MESSAGES: usize = 60;
const MISHAPS: usize = 5;
const LONGEST_PAUSE_MS: u64 = 60;

#[derive(Clone, Copy)]
pub enum Message {
    Warning,
    WarningThroughSns,
    Rebalance,
    /// From when the instance started, and so late.
    Running,
    Foreign,
    Unreadable,
}

impl Message {
    const ALL: [Self; 6] = [
        Self::Warning,
        Self::WarningThroughSns,
        Self::Rebalance,
        Self::Running,
        Self::Foreign,
        Self::Unreadable,
    ];

    pub fn body(self, victim: &Victim) -> String {
        match self {
            Self::Warning => victim.warning.body(),
            Self::WarningThroughSns => victim.warning.clone().through_sns().body(),
            Self::Rebalance => notice::rebalance(&victim.instance).body(),
            Self::Running => {
                notice::state_change(&victim.instance, "running").ago(secs(600)).body()
            }
            Self::Foreign => foreign_warning().body(),
            Self::Unreadable => "not JSON".to_owned(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Move {
    /// With the number of the victim that it is about.
    Send(Message, usize),
    Strike(Mishap),
}

pub struct Round {
    /// Each with the pause before it. A mishap lasts until the last move is made.
    pub moves: Vec<(Duration, Move)>,
    /// How many of the victims have a budget that allows nothing until then.
    pub protected: usize,
}

impl Round {
    pub fn mishaps(&self) -> impl Iterator<Item = Mishap> {
        self.moves.iter().filter_map(|(_, next)| match next {
            Move::Strike(mishap) => Some(*mishap),
            Move::Send(..) => None,
        })
    }
}

pub struct Planner {
    random: Rng,
    /// Mishaps are dealt like cards, so that even a short run has them all.
    deck: Vec<Mishap>,
}

impl Planner {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), deck: Vec::new() }
    }

    pub fn next_round(&mut self) -> Round {
        let mut moves: Vec<_> = (0..MISHAPS).map(|_| Move::Strike(self.deal())).collect();
        let random = &mut self.random;
        moves.extend((0..VICTIMS).map(|victim| Move::Send(Message::Warning, victim)));
        // Half of the victims get their one warning and nothing else, so a loss cannot be masked.
        moves.extend((0..FURTHER_MESSAGES).map(|_| {
            let victim = 2 * random.usize(..VICTIMS / 2);
            Move::Send(random.choice(Message::ALL).unwrap(), victim)
        }));
        random.shuffle(&mut moves);
        Round {
            protected: random.usize(..=VICTIMS / 2),
            moves: moves
                .into_iter()
                .map(|next| (millis(random.u64(..LONGEST_PAUSE_MS)), next))
                .collect(),
        }
    }

    fn deal(&mut self) -> Mishap {
        if self.deck.is_empty() {
            self.deck = Mishap::deck(&mut self.random);
            self.random.shuffle(&mut self.deck);
        }
        self.deck.pop().unwrap()
    }
}
