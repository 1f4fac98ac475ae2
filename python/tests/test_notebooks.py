from xml.etree import ElementTree

import arviz
import numpy
import pytest
from helpers import raises

import manyworlds

# The posterior of `bias` is Beta(3, 2).
COIN = """|| {
    let bias = sample(beta(1, 1));
    for flip in [true, true, false] { observe(bernoulli(bias), flip); }
    #{bias: bias, shifted: (0..12).map(|i| bias + i)}
}"""
MARKUP = "<script>alert(1)</script>"


@pytest.mark.parametrize(("method", "size"), [("fit", ""), ("smc_infer", 2000), ("kernel_infer", 4000)])
def test_a_posterior_goes_to_pandas_and_arviz(main, method, size):
    posterior = main.eval(f"infer::{method}({COIN}, {size})")
    assert posterior["bias"].mean() == pytest.approx(0.6, abs=0.04)
    assert posterior["bias"].sd() == pytest.approx(0.2, abs=0.03)
    assert main.eval("p.map(|x| x.bias).mean()", {"p": posterior}) == posterior["bias"].mean()

    frame = posterior.to_pandas()
    assert list(frame.columns) == ["chain", "draw", "weight", "bias", *(f"shifted[{i}]" for i in range(12))]
    assert numpy.average(frame.bias, weights=frame.weight) == pytest.approx(posterior["bias"].mean())

    data = posterior.to_arviz()
    assert data.posterior["shifted"].shape[2:] == (12,)
    assert float(data.posterior["shifted"][:, :, 10].mean()) == pytest.approx(10.6, abs=0.04)
    assert arviz.summary(data, kind="stats").loc["bias", "mean"] == pytest.approx(0.6, abs=0.04)
    if method == "kernel_infer":
        assert data.posterior.sizes["chain"] == 4


def test_arviz_gets_the_weights_of_exact_values(main):
    posterior = main.eval("infer::enumerate(|| sample(bernoulli(0.9)))")
    assert posterior.prob(True) == pytest.approx(0.9)
    assert float(posterior.to_arviz().posterior["value"].mean()) == pytest.approx(0.9, abs=0.001)


def test_a_wrong_posterior_stays_marked(main):
    model = "|| { let x = sample(normal(0, 1000)); observe(normal(x, 0.001), 1.0); x }"
    with pytest.warns(manyworlds.ScriptWarning):
        posterior = main.eval(f"infer::smc_infer({model}, 1000, #{{moves: false}})")
    with raises("unconverged"):
        posterior.mean()
    with pytest.warns(manyworlds.ScriptWarning, match="unconverged"):
        posterior.to_pandas()


def tags(markup):
    return {element.tag.split("}")[-1] for element in ElementTree.fromstring(f"<all>{markup}</all>").iter()}


def test_a_posterior_draws_itself_with_its_names_as_text(main):
    numbers = main.eval("infer::fit(|| { let m = #{}; m[k] = sample(normal(0, 1)); m })", {"k": MARKUP})
    words = main.eval("infer::enumerate(|| k)", {"k": MARKUP})
    assert "svg" in tags(numbers._repr_html_())
    for posterior in [numbers, words]:
        assert "script" not in tags(posterior._repr_html_())
        assert "&lt;script&gt;" in posterior._repr_html_()


def test_a_diff_draws_itself_as_text(main):
    main.eval('fs::write("a.txt", "one\\ntwo\\n"); kb::put("gone", ())')
    draft = main.fork()
    draft.eval('fs::edit("a.txt", "two", k); kb::put(k, [k]); kb::delete("gone")', {"k": MARKUP + "\x1b"})
    main.eval("kb::put(k, k)", {"k": MARKUP + "\x1b"})
    for drawing in [draft.diff()._repr_html_(), draft.review()._repr_html_()]:
        assert tags(drawing) == {"all", "pre", "div", "b"}
    assert str(draft.diff()).splitlines() == [
        "fs a.txt",
        "@@ -1,3 +1,3 @@",
        " one",
        "-two",
        f"+{MARKUP}\\x1b",
        " ",
        f"kb {MARKUP}\\x1b",
        f"+['{MARKUP}\\x1b']",
        "kb gone",
        "-None",
    ]
