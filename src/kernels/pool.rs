//! The one pool of compute threads.
//!
//! A decoder step is some sixty parallel loops of 10 to 50 µs, less than waking a thread takes. So
//! workers spin between loops, and sleep only when no loop has come for a while.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::*},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

const CLIENT_TIMEOUT: Duration = Duration::from_micros(500);
/// The state word holds the loop's number, then `OPEN`, then how many workers are inside.
const OPEN: u64 = 1 << 16;
const INSIDE: u64 = OPEN - 1;
const LOOP: u64 = OPEN << 1;

type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// A run of tasks that one thread starts on, so that it streams adjacent weights.
#[derive(Default)]
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: AtomicUsize,
}

struct Pool {
    state: AtomicU64,
    task: AtomicPtr<Task<'static>>,
    panicked: AtomicBool,
    shares: Vec<Share>,
    /// Locked by the thread whose loop is running.
    workers: Mutex<Vec<Thread>>,
    sleepers: AtomicUsize,
}

static THREADS: OnceLock<usize> = OnceLock::new();

/// Sets the number of compute threads. Only a call before the first kernel counts.
pub fn set_threads(count: usize) {
    THREADS.get_or_init(|| count.clamp(1, INSIDE as usize));
}

/// By default, the cores that the process may use: that respects affinity and a container's quota.
pub fn threads() -> usize {
    *THREADS.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

fn pool() -> &'static Pool {
    static POOL: OnceLock<Pool> = OnceLock::new();
    POOL.get_or_init(|| {
        // The others take the share of a worker that could not be started.
        let spawn = |me| {
            thread::Builder::new()
                .name("kernels".into())
                .spawn(move || pool().serve(me))
        };
        let workers = (1..threads()).filter_map(|me| Some(spawn(me).ok()?.thread().clone()));
        Pool {
            state: AtomicU64::new(0),
            task: AtomicPtr::new(ptr::null_mut()),
            panicked: AtomicBool::new(false),
            shares: (0..threads()).map(|_| Share::default()).collect(),
            workers: Mutex::new(workers.collect()),
            sleepers: AtomicUsize::new(0),
        }
    })
}

/// Calls `task` once with each of `0..count`, on all threads, and waits for the last.
pub fn run(count: usize, task: impl Fn(usize) + Sync) {
    let pool = pool();
    // A loop inside a loop, or beside one, runs on its own thread.
    let free = (count > 1 && pool.shares.len() > 1).then(|| pool.workers.try_lock().ok());
    let Some(workers) = free.flatten() else {
        return (0..count).for_each(task);
    };
    for (at, share) in pool.shares.iter().enumerate() {
        share
            .next
            .store((count * at).div_ceil(pool.shares.len()), Relaxed);
        share
            .end
            .store((count * (at + 1)).div_ceil(pool.shares.len()), Relaxed);
    }
    let task: Task = &task;
    pool.task
        .store((&raw const task).cast_mut().cast(), Relaxed);
    pool.state.fetch_add(LOOP | OPEN, SeqCst);
    if pool.sleepers.load(SeqCst) > 0 {
        workers.iter().for_each(Thread::unpark);
    }
    pool.work(0, task);
    pool.state.fetch_and(!OPEN, SeqCst);
    let mut spins = 0;
    while pool.state.load(Acquire) & INSIDE > 0 {
        pause(&mut spins);
    }
    let panicked = pool.panicked.load(Relaxed) && pool.panicked.swap(false, Relaxed);
    drop(workers);
    assert!(!panicked, "a kernel panicked");
}

/// Spins, and now and then offers the core to a thread that waits for it. True when it did.
fn pause(spins: &mut u32) -> bool {
    *spins = spins.wrapping_add(1);
    let offer = spins.is_multiple_of(512);
    if offer {
        thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
    offer
}

impl Pool {
    /// Does this thread's share, then what is left of the others'.
    fn work(&self, me: usize, task: Task) {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for share in self.shares[me..].iter().chain(&self.shares[..me]) {
                let end = share.end.load(Relaxed);
                while share.next.load(Relaxed) < end {
                    let at = share.next.fetch_add(1, Relaxed);
                    if at < end {
                        task(at);
                    }
                }
            }
        }));
        if outcome.is_err() {
            self.panicked.store(true, Relaxed);
        }
    }

    fn serve(&self, me: usize) {
        let (mut done, mut spins, mut idle_since) = (0, 0, None);
        loop {
            let state = self.state.load(SeqCst);
            if state & OPEN != 0 && state / LOOP != done {
                if self
                    .state
                    .compare_exchange_weak(state, state + 1, SeqCst, Relaxed)
                    .is_ok()
                {
                    // SAFETY: we entered an open loop, and `run` keeps its task alive until we leave.
                    self.work(me, unsafe { *self.task.load(Relaxed) });
                    self.state.fetch_sub(1, Release);
                    (done, spins, idle_since) = (state / LOOP, 0, None);
                }
            } else if pause(&mut spins)
                && idle_since.get_or_insert_with(Instant::now).elapsed() > CLIENT_TIMEOUT
            {
                self.sleepers.fetch_add(1, SeqCst);
                if self.state.load(SeqCst) == state {
                    thread::park();
                }
                self.sleepers.fetch_sub(1, SeqCst);
                idle_since = None;
            }
        }
    }
}

/// Calls `task` with each item and its place, on all threads.
pub fn for_each_mut<T: Send>(items: &mut [T], task: impl Fn(usize, &mut T) + Sync) {
    let first = AtomicPtr::new(items.as_mut_ptr());
    run(items.len(), |at| {
        // SAFETY: `run` hands out each place once, and `items` stays borrowed until it returns.
        task(at, unsafe { &mut *first.load(Relaxed).add(at) })
    });
}

/// Maps a slice on all threads.
pub fn map<T: Sync, U: Send>(items: &[T], task: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let mut results: Vec<Option<U>> = items.iter().map(|_| None).collect();
    for_each_mut(&mut results, |at, result| *result = Some(task(&items[at])));
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_also_in_nested_loops() {
        for count in (0..2000).map(|round| round % 37) {
            let mut sums = vec![0; count];
            for_each_mut(&mut sums, |at, sum| {
                *sum += map(&[at, 1], |x| x * 2).iter().sum::<usize>()
            });
            assert_eq!(sums, (0..count).map(|at| at * 2 + 2).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
        assert!(catch_unwind(|| run(8, |at| assert_ne!(at, 7))).is_err());
        assert_eq!(map(&[1, 2, 3], |x| x + 1), [2, 3, 4]);
    }
}
