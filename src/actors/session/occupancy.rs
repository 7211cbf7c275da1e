//! When a turn holds its slot: always, except while it waits for someone and none of its calls is at work.

use std::cell::RefCell;
use std::rc::Rc;

use tokio::sync::{Mutex, watch};

use super::slots::{Slot, Slots};

#[derive(Clone, Copy, Default)]
pub struct Calls {
    pub waiting: usize,
    pub working: usize,
}

impl Calls {
    pub fn only_wait(self) -> bool {
        self.waiting > 0 && self.working == 0
    }
}

pub struct Occupancy {
    slots: Slots,
    slot: RefCell<Option<Slot>>,
    /// One call at a time stands in line, so that a turn never takes two slots.
    in_line: Mutex<()>,
    pub calls: watch::Sender<Calls>,
}

/// Counts a call until it is dropped.
pub struct Counting(Rc<Occupancy>, fn(&mut Calls) -> &mut usize);

impl Occupancy {
    pub fn new(slots: Slots, slot: Option<Slot>) -> Rc<Self> {
        Rc::new(Self { slots, slot: slot.into(), in_line: Mutex::new(()), calls: watch::Sender::default() })
    }

    /// Never resolves once shutdown has begun, unless the turn has its slot already.
    pub async fn hold_slot(&self) {
        let _place = self.in_line.lock().await;
        if self.slot.borrow().is_none() {
            self.slot.replace(Some(self.slots.take().await));
        }
    }

    pub async fn work(self: &Rc<Self>) -> Counting {
        self.hold_slot().await;
        self.count(|calls| &mut calls.working)
    }

    pub fn wait(self: &Rc<Self>) -> Counting {
        self.count(|calls| &mut calls.waiting)
    }

    fn count(self: &Rc<Self>, kind: fn(&mut Calls) -> &mut usize) -> Counting {
        self.change(|calls| *kind(calls) += 1);
        Counting(self.clone(), kind)
    }

    fn change(&self, change: impl FnOnce(&mut Calls)) {
        self.calls.send_modify(change);
        self.slot.borrow_mut().take_if(|_| self.calls.borrow().only_wait());
    }
}

impl Drop for Counting {
    fn drop(&mut self) {
        self.0.change(|calls| *self.1(calls) -= 1);
    }
}
