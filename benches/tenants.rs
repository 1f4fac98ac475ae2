//! A tenant's median latency on tokio, on an idle host and with one spinning tenant for each core.

use std::time::{Duration, Instant};

use manyworlds::{Capability, Declaration, Host, RootOptions};

const TENANTS: usize = 1000;
const REQUEST: &str =
    r#"let total = 0; for i in 0..1000 { total += i; } kb::put("total", total + shop::price());"#;

async fn median_latency(host: &Host) -> Duration {
    let mut latencies = Vec::new();
    for tenant in 0..TENANTS {
        let world = host
            .root(&format!("t{tenant}"), RootOptions::new())
            .unwrap();
        let began = Instant::now();
        tokio::spawn(async move { world.eval_async(REQUEST).await })
            .await
            .unwrap()
            .unwrap();
        latencies.push(began.elapsed());
    }
    latencies.sort();
    latencies[TENANTS / 2]
}

#[tokio::main]
async fn main() {
    // It waits for no timer, whose millisecond would hide the difference.
    let price = Capability::asynchronous(
        Declaration::new("shop::price()", "A price.").effect("net"),
        |_, ()| async {
            tokio::task::yield_now().await;
            Ok(3)
        },
    );
    let host = Host::builder().capability(price).build().unwrap();
    let idle = median_latency(&host).await;
    let cores = std::thread::available_parallelism().unwrap().get();
    for core in 0..cores {
        let world = host
            .root(&format!("spinner{core}"), RootOptions::new())
            .unwrap();
        tokio::spawn(async move { world.eval_async("loop {}").await });
    }
    let busy = median_latency(&host).await;
    println!(
        "idle {idle:.1?}, beside {cores} spinning tenants {busy:.1?}: {:.1} times",
        busy.div_duration_f64(idle)
    );
}
