//! Planning reads files of any size, so it must hold up no other session.

use std::{
    path::Path,
    sync::{Arc, Barrier},
    time::Duration,
};

use turnwise::{
    Driver, Fault,
    dialects::{Options, Plan, Provider, Site},
    testkit::Testbed,
};

use crate::{
    echo::parrot,
    pool::{pool, stats_when, succeed},
};

/// Each of its plans meets the test twice: as it begins, and when it may go on.
struct Slow {
    inner: Driver,
    meeting: Arc<Barrier>,
}

impl Provider for Slow {
    fn name(&self) -> &str {
        "slow"
    }

    fn program(&self) -> &Path {
        self.inner.provider().program()
    }

    fn install_hint(&self) -> &str {
        "write it"
    }

    fn features(&self) -> turnwise::Features {
        self.inner.provider().features()
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        self.meeting.wait();
        self.meeting.wait();
        self.inner.provider().plan(options, site)
    }
}

#[tokio::test]
async fn a_session_takes_turns_while_another_is_planned_at_its_opening_and_at_its_waking() {
    let (bed, pool) = (Testbed::new().unwrap(), pool(|options| options.park_after = Duration::ZERO));
    let meeting = Arc::new(Barrier::new(2));
    let slow = bed.driver(Slow { inner: parrot(&bed), meeting: meeting.clone() }).unwrap();
    let meet = async || {
        let meeting = meeting.clone();
        tokio::task::spawn_blocking(move || meeting.wait()).await.unwrap();
    };
    let work_meanwhile = async || {
        meet().await;
        assert_eq!(pool.run(parrot(&bed).run("walrus")).await.unwrap().text, "walrus");
        meet().await;
    };
    let (session, ()) = tokio::join!(pool.open(slow.session()), work_meanwhile());
    let session = session.unwrap();
    stats_when(&pool, |stats| stats.parked == 1).await;
    tokio::join!(succeed(&session, "narwhal"), work_meanwhile());
}
