//! A host whose tools count their calls. Each use opens its home anew, as another process would.

use std::sync::{Arc, Mutex};

use manyworlds::{Builder, Call, CancelToken, Capability, Code, Data, Decision, Declaration};
use manyworlds::{Error, Result, RunInfo, RunOptions, Script, World};

use crate::common;

/// What the tools have seen, and how they misbehave.
#[derive(Default)]
pub struct Till {
    /// The key and the argument of each call.
    pub calls: Vec<(String, Data)>,
    /// The calls with these arguments fail, once each.
    pub fails: Vec<Data>,
    /// The calls with these arguments cancel their evaluation and never answer, once each.
    pub hangs: Vec<Data>,
    stop: CancelToken,
}

pub struct Shop {
    home: tempfile::TempDir,
    pub till: Arc<Mutex<Till>>,
}

fn take(list: &mut Vec<Data>, item: &Data) -> bool {
    let found = list.iter().position(|it| it == item);
    found.map(|at| list.remove(at)).is_some()
}

async fn serve(till: Arc<Mutex<Till>>, call: Call) -> Result<Data> {
    let arg = call.args()[0].clone();
    let hangs = {
        let mut till = till.lock().unwrap();
        till.calls.push((call.key().into(), arg.clone()));
        if take(&mut till.fails, &arg) {
            return Err(Error::new(Code::ToolFailed, "declined").with_field("status", 7));
        }
        let hangs = take(&mut till.hangs, &arg);
        if hangs {
            till.stop.cancel();
        }
        hangs
    };
    if hangs {
        std::future::pending::<()>().await;
    }
    Ok(arg)
}

impl Shop {
    pub fn new() -> Self {
        Self {
            home: tempfile::tempdir().unwrap(),
            till: Arc::default(),
        }
    }

    /// `shop::pay` costs 1 usd, `shop::refund` needs approval too, and `shop::look` is idempotent.
    /// All give their argument. So does `shop::slow`, which is free. `shop::noise` gives a new number
    /// each time. `shop::made()` counts the calls, and has no receipt, as the passing of time has none.
    pub fn builder(&self) -> Builder {
        let declare = |name| Declaration::new(&format!("shop::{name}(what)"), "").effect("shop");
        let mut refund = declare("refund").cost("usd", 1);
        refund.needs_approval = true;
        let mut look = declare("look").cost("usd", 1);
        look.is_idempotent = true;
        let mut builder = common::builder();
        for declaration in [declare("pay").cost("usd", 1), refund, look] {
            let till = self.till.clone();
            let serve = move |call, _: serde::de::IgnoredAny| serve(till.clone(), call);
            builder = builder.capability(Capability::asynchronous(declaration, serve));
        }
        let till = self.till.clone();
        let made = move |_, (): ()| Ok(till.lock().unwrap().calls.len() as i64);
        builder = builder.capability(Capability::inline(
            Declaration::new("shop::made()", ""),
            made,
        ));
        let till = self.till.clone();
        let slow = move |call, _: serde::de::IgnoredAny| {
            let served = serve(till.clone(), call);
            async {
                let result = served.await;
                manyworlds::sleep(std::time::Duration::from_millis(50)).await;
                result
            }
        };
        builder = builder.capability(Capability::asynchronous(declare("slow"), slow));
        let till = self.till.clone();
        builder.capability(Capability::inline(
            declare("noise"),
            move |call: Call, (key,): (String,)| {
                let mut till = till.lock().unwrap();
                till.calls.push((call.key().into(), key.as_str().into()));
                let number = (call.seed() % 1000) as i64 + 1000 * till.calls.len() as i64;
                if !key.is_empty() {
                    call.kb_put(&key, number)?;
                    call.write_file(&key, vec![0xff, number as u8])?;
                }
                Ok(number)
            },
        ))
    }

    pub fn open(&self) -> World {
        let host = self.builder().home(self.home.path()).build();
        host.unwrap().main().unwrap()
    }

    pub fn with_money(usd: i64) -> Self {
        let shop = Self::new();
        shop.open().mint("usd", usd).unwrap();
        shop
    }

    pub fn stop(&self) -> CancelToken {
        let stop = CancelToken::new();
        self.till.lock().unwrap().stop = stop.clone();
        stop
    }

    pub fn fail(&self, arg: impl Into<Data>) {
        self.till.lock().unwrap().fails.push(arg.into());
    }

    pub fn hang(&self, arg: impl Into<Data>) {
        self.till.lock().unwrap().hangs.push(arg.into());
    }

    /// The value of the Run `job`, or the code of its error.
    pub fn run(&self, script: &str) -> String {
        let script = Script::new(script).cancelled_by(&self.stop());
        shown(
            self.open()
                .run(script, &RunOptions::new().name("job"))
                .result,
        )
    }

    pub fn resume(&self) -> String {
        self.resume_after(&[])
    }

    pub fn decide(&self, decision: Decision) -> String {
        self.resume_after(&[(None, &decision)])
    }

    pub fn resume_after(&self, decisions: &[(Option<&str>, &Decision)]) -> String {
        let resumed = self.open().reopen_run_with("job", decisions);
        shown(resumed.and_then(|mut run| {
            let value = run.resume(Some(&self.stop())).result?;
            run.settle().map(|_| value)
        }))
    }

    pub fn job(&self) -> RunInfo {
        self.open().named("job").unwrap().run_info().unwrap()
    }

    /// The arguments of all calls so far.
    pub fn calls(&self) -> String {
        let till = self.till.lock().unwrap();
        Data::from_iter(till.calls.iter().map(|(_, arg)| arg.clone())).to_string()
    }

    pub fn keys(&self) -> Vec<String> {
        let till = self.till.lock().unwrap();
        till.calls.iter().map(|(key, _)| key.clone()).collect()
    }

    pub fn spent(&self) -> i64 {
        let totals = self.open().totals();
        let usd = |amounts: &manyworlds::Amounts| amounts.get("usd").copied().unwrap_or(0);
        assert_eq!(usd(&totals.minted), usd(&totals.spent) + usd(&totals.held));
        usd(&totals.spent)
    }
}

pub fn shown(result: Result<Data>) -> String {
    match result {
        Ok(value) => format!("{value:?}"),
        Err(error) => error.code().to_string(),
    }
}
