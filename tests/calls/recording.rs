//! Recording calls, and replaying them on a host without tools.

use manyworlds::{Code, Data, Host, Result};

use crate::calls::shop::Shop;

/// A script's value, and its recording.
fn record(shop: &Shop, script: &str) -> (Data, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let host = shop
        .builder()
        .seed(77)
        .record(file.reopen().unwrap())
        .build();
    let main = host.unwrap().main().unwrap();
    main.mint("usd", 20).unwrap();
    let value = main.eval(script).unwrap();
    (value, std::fs::read_to_string(file).unwrap())
}

fn replay(recording: &str, script: &str) -> Result<Data> {
    let main = Host::builder()
        .replay(recording.as_bytes())?
        .build()?
        .main()?;
    let result = main.eval(script);
    assert!(main.totals().held.is_empty() && main.totals().spent.is_empty());
    result
}

#[test]
fn a_replay_gives_what_was_recorded() {
    for script in [
        r#"[shop::noise("k"), kb::get("k"), clock::now(), sample(normal(0, 1)), world::fork().run(|| sample(normal(0, 1)))]"#,
        r#"world::map(0..8, |i| { clock::sleep((8 - i) / 1000.0); shop::noise("") })"#,
        r#"infer::smc_infer(|| { let n = shop::noise(""); factor(n / 1e4); shop::pay(n) }, 8, #{effects: ["shop"], grant: #{usd: 16}}).mean()"#,
        r#"budget::spend(#{usd: 2}); shop::pay(blob(1)); budget::balance()"#,
        r#"let seen = []; for f in [|| shop::pay(13), || shop::refund(1)] { try { f.call() } catch (e) { seen.push(e) } } seen"#,
    ] {
        let shop = Shop::new();
        shop.fail(13);
        let (value, recording) = record(&shop, script);
        assert_eq!(replay(&recording, script).unwrap(), value, "{script}");
        let from_windows = format!("\u{feff}{}\r\n", recording.replace('\n', "\r\n"));
        assert_eq!(replay(&from_windows, script).unwrap(), value, "{script}");
    }
}

#[test]
fn a_divergence_shows_both_calls_and_cannot_be_caught() {
    let (_, recording) = record(&Shop::new(), r#"shop::pay("ada")"#);
    for (script, expected, made) in [
        (
            r#"try { shop::pay("bob") } catch {}"#,
            r#"shop::pay("ada")"#,
            r#"shop::pay("bob")"#,
        ),
        ("shop::absent()", r#"shop::pay("ada")"#, "shop::absent()"),
        (
            r#"shop::pay("ada"); shop::pay(2)"#,
            "no call",
            "shop::pay(2)",
        ),
    ] {
        let error = replay(&recording, script).unwrap_err();
        assert_eq!(error.code(), Code::ReplayDiverged, "{script}");
        assert!(
            error.message().contains(expected) && error.message().contains(made),
            "{error}"
        );
    }
}

#[test]
fn a_damaged_recording_names_its_line() {
    let (_, recording) = record(&Shop::new(), "shop::pay(1)");
    for (text, line) in [
        ("", "line 1"),
        ("[]", "line 1"),
        (&recording[..recording.len() - 9], "line 2"),
    ] {
        let error = replay(text, "1").unwrap_err();
        assert!(
            error.code() == Code::BadFile && error.message().contains(line),
            "{error}"
        );
    }
}
