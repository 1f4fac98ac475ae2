//! A tokio service with 1,000 tenants, some of them hostile: `cargo run --example service`.
//!
//! Each tenant has a root world with its own wallet and limits. Evaluations yield as they go, so
//! one that never ends takes only its share of a thread, until its time is up.

use std::time::Duration;

use manyworlds::{
    Call, Capability, Code, Data, Declaration, Error, Host, Limits, Result, RootOptions,
};

const TENANTS: i64 = 1000;
const HONEST: &str =
    r#"kb::put("total", ["tea", "rye"].map(|item| shop::price(item)).sum()); kb::get("total")"#;
const SPINS: &str = "loop { try { loop {} } catch {} }";
const HOARDS: &str = "let hoard = []; loop { hoard.push(blob(4096)); }";

/// What the service knows of a caller. No script can see or set it.
struct Tenant {
    discount: i64,
}

async fn price(call: Call, (item,): (String,)) -> Result<i64> {
    // Stands in for a request to another service.
    tokio::time::sleep(Duration::from_millis(5)).await;
    let tenant = call
        .context::<Tenant>()
        .ok_or_else(|| Error::new(Code::NotGranted, "only a tenant may shop"))?;
    Ok(1000 * item.len() as i64 - tenant.discount)
}

async fn serve(host: Host, tenant: i64, script: &str) -> Result<Data> {
    let time = Duration::from_secs(if script == SPINS { 1 } else { 60 });
    let limits = Limits {
        time: Some(time),
        memory: 4 << 20,
        ..Limits::default()
    };
    let options = RootOptions::new()
        .limits(limits)
        .context(Tenant { discount: tenant });
    let world = host.root(&format!("tenant-{tenant}"), options)?;
    world.mint("requests", 2)?;
    world.eval_async(script).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let declaration = Declaration::new(
        "shop::price(item)",
        "What an item costs this tenant, in cents.",
    );
    let shop = Capability::asynchronous(declaration.effect("net").cost("requests", 1), price);
    let host = Host::builder().capability(shop).build()?;

    let script_of = |tenant| match tenant % 100 {
        0 => SPINS,
        1 => HOARDS,
        _ => HONEST,
    };
    let requests = Vec::from_iter(
        (0..TENANTS).map(|tenant| tokio::spawn(serve(host.clone(), tenant, script_of(tenant)))),
    );
    for (tenant, request) in (0..).zip(requests) {
        let expected = match script_of(tenant) {
            SPINS => Err(Code::LimitTime),
            HOARDS => Err(Code::LimitMemory),
            _ => Ok(Data::from(6000 - 2 * tenant)),
        };
        assert_eq!(
            request
                .await
                .expect("no script panics")
                .map_err(|error| error.code()),
            expected
        );
        host.remove_root(&format!("tenant-{tenant}"))?;
    }
    println!("{TENANTS} tenants were served, and those that spun or hoarded were stopped");
    Ok(())
}
