//! A Rhai package from crates.io, used unchanged: `cargo run --example package`.

use manyworlds::Host;
use manyworlds::rhai::packages::Package;
use rhai_url::UrlPackage;

const SCRIPT: &str = r#"
    let link = Url("https://example.org/search?q=rhai");
    let child = world::fork();
    // The package's type is a value like any other, so each world has its own.
    let changed = child.run(`link.path = "/elsewhere"; link.query_set("page", "2"); link.href`);
    [link.href, changed]
"#;

fn main() -> manyworlds::Result<()> {
    let host = Host::builder()
        .engine(|engine| _ = UrlPackage::new().register_into_engine(engine))
        .build()?;
    let links: [String; 2] = host.main()?.eval(SCRIPT)?.to()?;
    println!("{links:#?}");
    assert_eq!(
        links,
        [
            "https://example.org/search?q=rhai",
            "https://example.org/elsewhere?q=rhai&page=2"
        ]
    );
    Ok(())
}
