//! Planning a session and removing its home touch files of any size, so they must hold up no other session.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Barrier, mpsc},
    time::Duration,
};

use turnwise::{
    Driver, Fault, Feature, Isolated, Runtime, Shutdown,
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

/// It can be isolated, and tells the test each agent's home.
struct Housed {
    inner: Driver,
    homes: mpsc::Sender<PathBuf>,
}

impl Provider for Housed {
    fn name(&self) -> &str {
        "housed"
    }

    fn program(&self) -> &Path {
        self.inner.provider().program()
    }

    fn install_hint(&self) -> &str {
        "write it"
    }

    fn features(&self) -> turnwise::Features {
        self.inner.provider().features().with([Feature::Isolation])
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        self.homes.send(site.env.get("HOME").unwrap().into()).unwrap();
        self.inner.provider().plan(options, site)
    }
}

#[actix::test]
async fn a_temporary_home_is_removed_off_the_sessions_thread_and_before_the_session_has_closed() {
    let arbiter = actix::Arbiter::with_tokio_rt(|| {
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build().unwrap()
    });
    let runtime = Runtime::on(arbiter.handle());
    let (bed, pool) = (Testbed::new().unwrap(), pool(|options| options.park_after = Duration::ZERO));
    let (homes, home) = mpsc::channel();
    let tenant = bed.driver(Housed { inner: parrot(&bed), homes }).unwrap().runtime(runtime.clone());
    let request = tenant.isolated(Isolated::api_key("sk-tenant")).unwrap().session();
    let session = pool.open(request).await.unwrap();
    let home = home.recv().unwrap();
    let (other, _events) = parrot(&bed).runtime(runtime).session().open().await.unwrap();
    // A parked session has no process to wait for, so it begins to close at once.
    stats_when(&pool, |stats| stats.parked == 1).await;

    // The removal has to wait, since this takes the only thread for blocking work.
    let (release, released) = mpsc::channel::<()>();
    let (taken, is_taken) = tokio::sync::oneshot::channel();
    arbiter.spawn_fn(|| drop(tokio::task::spawn_blocking(move || taken.send(()).map(|()| released.recv()))));
    is_taken.await.unwrap();
    session.shutdown(Shutdown::Finish);
    other.submit("walrus").await.unwrap().await.unwrap();
    assert!(home.exists());
    assert!(pool.get(session.key()).is_some());

    drop(release);
    session.closed().await.unwrap();
    assert!(!home.exists());
    other.close().await.unwrap();
}
