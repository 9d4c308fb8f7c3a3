//! What can go wrong in a round, and how it is put right again.

use std::mem;

use fastrand::Rng;
use stack::prelude::*;

use crate::faults::relay::Relay;
use crate::faults::scene::Scene;
use crate::faults::wall_clock::WallClock;

pub const CLOCK_STEP: i64 = 20;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Management,
    Workload,
}

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Kill,
    SecondReplica,
    SqsUnreachable,
    Sqs(AwsFault),
    /// Not a receive, which would take 25 s to give up.
    DeletesHang,
    PartOfBatch,
    ApiServerDown(Side),
    ApiServerSlow(Side),
    ApiServerOverloaded(Side),
    AnswersHeldBack(Side),
    WatchesExpire(Side),
    WatchesSilent(Side),
    WebhookDown,
    TokenExpires,
    ClockSteps(i64),
}

impl Mishap {
    pub fn deck(random: &mut Rng) -> Vec<Self> {
        let mut side = || random.choice([Side::Management, Side::Workload]).unwrap();
        vec![
            Self::Kill,
            Self::Kill,
            Self::SecondReplica,
            Self::SecondReplica,
            Self::SqsUnreachable,
            Self::Sqs(AwsFault::InternalError),
            Self::Sqs(AwsFault::Throttled),
            Self::Sqs(AwsFault::ExpiredCredentials),
            Self::DeletesHang,
            Self::PartOfBatch,
            Self::ApiServerDown(side()),
            Self::ApiServerSlow(side()),
            Self::ApiServerOverloaded(side()),
            Self::AnswersHeldBack(side()),
            Self::WatchesExpire(side()),
            Self::WatchesSilent(side()),
            Self::WebhookDown,
            Self::TokenExpires,
            Self::ClockSteps(CLOCK_STEP),
            Self::ClockSteps(-CLOCK_STEP),
        ]
    }
}

pub struct World {
    pub spotdrain: Spotdrain,
    second_replica: Option<Spotdrain>,
    pub scene: Scene,
    relay: Relay,
    clock: WallClock,
    /// The token in the workload cluster's Secret, and the one that will replace it.
    tokens: (User, User),
    struck: Vec<Mishap>,
}

impl World {
    pub async fn start() -> Self {
        let scene = Scene::start(Stack::builder().separate_workload().proxied()).await;
        let (relay, clock) = (Relay::to(&scene.aws).await, WallClock::build().await);
        let launch = clock.given_to(relay.in_front_of(scene.spotdrain()));
        Self {
            spotdrain: launch.start().await,
            second_replica: None,
            scene,
            relay,
            clock,
            tokens: (User::Spotdrain, User::SpotdrainRenewed),
            struck: Vec::new(),
        }
    }

    pub fn strike(&mut self, mishap: Mishap) {
        self.struck.push(mishap);
        let aws = &self.scene.aws;
        match mishap {
            Mishap::Kill => self.spotdrain.respawn(),
            Mishap::SecondReplica => self.second_replica = Some(self.scene.spotdrain().spawn()),
            Mishap::SqsUnreachable => self.relay.cut(),
            Mishap::Sqs(fault) => aws.fail("*", fault),
            Mishap::DeletesHang => aws.fail("DeleteMessage", AwsFault::Hang),
            Mishap::PartOfBatch => aws.fail("DeleteMessage", AwsFault::PartOfBatch),
            Mishap::ApiServerDown(side) => self.plane(side).stop_api_server(),
            Mishap::ApiServerSlow(side) => _ = self.plane(side).proxy().on_any().delay(millis(400)),
            Mishap::ApiServerOverloaded(side) => {
                let calls = self.plane(side).proxy().on_any();
                calls.answer_header("retry-after", "1").answer(429, "Too many requests");
            }
            Mishap::AnswersHeldBack(side) => _ = self.plane(side).proxy().on_write("").hold_after(),
            Mishap::WatchesExpire(side) => self.plane(side).proxy().expire_watches(""),
            Mishap::WatchesSilent(side) => self.plane(side).proxy().freeze_watches(""),
            Mishap::WebhookDown => {
                let patches = self.scene.proxy().on("PATCH", "/machines/");
                patches.fail(500, "InternalError", "failed calling webhook");
            }
            Mishap::TokenExpires => self.scene.expire_workload_token(self.tokens.0),
            Mishap::ClockSteps(seconds) => self.clock.set_offset(seconds),
        }
    }

    pub async fn heal(&mut self) {
        let struck = mem::take(&mut self.struck);
        for mishap in &struck {
            match *mishap {
                Mishap::ApiServerDown(side) => self.plane(side).start_api_server().await,
                Mishap::WatchesSilent(side) => self.plane(side).proxy().cut_watches(""),
                _ => {}
            }
        }
        self.scene.management().proxy().lift_all();
        self.scene.workload().proxy().lift_all();
        if struck.iter().any(|mishap| matches!(mishap, Mishap::TokenExpires)) {
            self.tokens = (self.tokens.1, self.tokens.0);
            self.scene.set_workload_user(self.tokens.0).await;
            self.scene.expire_workload_token(self.tokens.1);
        }
        self.scene.aws.heal();
        self.relay.mend();
        self.clock.set_offset(0);
        self.second_replica = None;
        // A start that meets refused credentials or no API server ends, for the kubelet to repeat.
        if struck.iter().any(|mishap| matches!(mishap, Mishap::Kill)) {
            self.spotdrain.restart().await;
        }
    }

    fn plane(&self, side: Side) -> &ControlPlane {
        match side {
            Side::Management => self.scene.management(),
            Side::Workload => self.scene.workload(),
        }
    }
}
