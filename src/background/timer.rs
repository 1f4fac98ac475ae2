//! Waiting for a time without holding a thread.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::PerProcess;

static TIMER: PerProcess<Timer> = PerProcess::new();

/// Ends once `duration` has passed since it was first polled. It works on any executor.
pub async fn sleep(duration: Duration) {
    let Some(deadline) = Instant::now().checked_add(duration) else {
        return pending().await;
    };
    let mut alarm = Alarm {
        timer: TIMER.get_or_init(Timer::default),
        deadline,
        number: None,
    };
    poll_fn(|context| {
        if Instant::now() >= deadline {
            return Poll::Ready(());
        }
        alarm.set(context.waker());
        Poll::Pending
    })
    .await;
}

#[derive(Default)]
struct Timer {
    schedule: Mutex<AlarmSchedule>,
    has_earlier_alarm: Condvar,
}

#[derive(Default)]
struct AlarmSchedule {
    /// By deadline, and then by the alarm's number.
    alarms: BTreeMap<(Instant, u64), Waker>,
    last_number: u64,
    has_thread: bool,
    /// When the thread will next look by itself, if ever.
    next_look: Option<Instant>,
}

impl Timer {
    fn schedule(&self) -> MutexGuard<'_, AlarmSchedule> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ring_alarms(&self) {
        let mut schedule = self.schedule();
        loop {
            let now = Instant::now();
            let first = schedule.alarms.first_entry();
            let deadline = first.as_ref().map(|alarm| alarm.key().0);
            if let Some(due) = first.filter(|alarm| alarm.key().0 <= now) {
                let waker = due.remove();
                // Waking may run code that sets another alarm.
                drop(schedule);
                waker.wake();
                schedule = self.schedule();
                continue;
            }
            schedule.next_look = deadline;
            let longest = deadline.map_or(Duration::MAX, |deadline| deadline - now);
            let woken = self.has_earlier_alarm.wait_timeout(schedule, longest);
            schedule = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// A sleeper's place in the schedule, which it gives up when it is dropped.
struct Alarm {
    timer: &'static Timer,
    deadline: Instant,
    number: Option<u64>,
}

impl Alarm {
    fn set(&mut self, waker: &Waker) {
        let timer = self.timer;
        let mut schedule = timer.schedule();
        if !schedule.has_thread {
            let thread = std::thread::Builder::new().name("manyworlds-timer".into());
            if thread.spawn(|| timer.ring_alarms()).is_err() {
                drop(schedule);
                // The next poll tries again, and looks at the clock itself.
                return waker.wake_by_ref();
            }
            schedule.has_thread = true;
        }
        let number = *self.number.get_or_insert_with(|| {
            schedule.last_number += 1;
            schedule.last_number
        });
        let replaced = schedule
            .alarms
            .insert((self.deadline, number), waker.clone());
        if schedule.next_look.is_none_or(|look| self.deadline < look) {
            schedule.next_look = Some(self.deadline);
            timer.has_earlier_alarm.notify_one();
        }
        // Dropping a waker may drop its task, and so another alarm.
        drop(schedule);
        drop(replaced);
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            let removed = self
                .timer
                .schedule()
                .alarms
                .remove(&(self.deadline, number));
            drop(removed);
        }
    }
}
