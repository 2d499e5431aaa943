//! A proxy between two brokers, whose connections can be cut.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Default)]
struct State {
    /// The port that it leads to. With none, callers are hung up on.
    target: Option<u16>,
    callers: Vec<TcpStream>,
    /// Each with whether it is to learn that its caller has gone.
    callees: Vec<Arc<(TcpStream, Mutex<bool>)>>,
    is_dropped: bool,
}

pub struct Cable {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Cable {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::default(),
        };
        cable.plug_into(target);
        let state = Arc::clone(&cable.state);
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                if state.is_dropped {
                    return;
                }
                let callee = state
                    .target
                    .map(|port| TcpStream::connect(("127.0.0.1", port)));
                if let Some(Ok(callee)) = callee {
                    state.join(caller, callee);
                }
            }
        });
        cable
    }

    pub fn plug_into(&self, target: u16) {
        self.state.lock().unwrap().target = Some(target);
    }

    /// Cuts every connection, and takes no more.
    pub fn unplug(&self) {
        self.state.lock().unwrap().target = None;
        self.cut();
    }

    /// Ends every connection, and drops what is on its way.
    pub fn cut(&self) {
        self.cut_callers();
        for callee in self.state.lock().unwrap().callees.drain(..) {
            let _ = callee.0.shutdown(Shutdown::Both);
        }
    }

    /// Ends every connection for the side that made it. The other learns of it at the next cut.
    pub fn cut_callers(&self) {
        let mut state = self.state.lock().unwrap();
        (state.callees.iter()).for_each(|callee| *callee.1.lock().unwrap() = false);
        for caller in state.callers.drain(..) {
            let _ = caller.shutdown(Shutdown::Both);
        }
    }
}

impl State {
    fn join(&mut self, caller: TcpStream, callee: TcpStream) {
        caller
            .set_nodelay(true)
            .and(callee.set_nodelay(true))
            .unwrap();
        let callee = Arc::new((callee, Mutex::new(true)));
        let (from, to) = (caller.try_clone().unwrap(), Arc::clone(&callee));
        thread::spawn(move || {
            let _ = io::copy(&mut &from, &mut &to.0);
            if *to.1.lock().unwrap() {
                let _ = to.0.shutdown(Shutdown::Both);
            }
        });
        let (from, to) = (Arc::clone(&callee), caller.try_clone().unwrap());
        thread::spawn(move || {
            let _ = io::copy(&mut &from.0, &mut &to);
            let _ = to.shutdown(Shutdown::Both);
        });
        self.callers.push(caller);
        self.callees.push(callee);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.unplug();
        self.state.lock().unwrap().is_dropped = true;
        // This wakes the listener's thread.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
